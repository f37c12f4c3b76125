# For `promtool test rules`. Each alert stays quiet on healthy series, and fires on its own fault alone.
rule_files: [../../../charts/catalog/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy catalog, with users' mistakes and a few retries
    interval: 5m
    input_series:
      - &queue {series: 'servicecatalog_queue_depth{kind="ServiceInstance"}', values: 0 500 500 0x30}
      - &certificate {series: servicecatalog_webhook_certificate_expiry_timestamp_seconds, values: 2592000x33}
      - &records {series: 'servicecatalog_template_records{kind="binding",state="degraded"}', values: 0 1 1 0x30}
      - {series: 'servicecatalog_admission_reviews_total{verdict="denied"}', values: 0+9x33}
      - {series: 'servicecatalog_admission_reviews_total{verdict="error"}', values: 3x33}
      - {series: 'servicecatalog_admission_duration_seconds_bucket{le="0.01"}', values: 0+100x33}
      - {series: 'servicecatalog_admission_duration_seconds_bucket{le="+Inf"}', values: 0+100x33}
      - {series: 'servicecatalog_osb_requests_total{broker="acme",outcome="refused"}', values: 0+9x33}
      - {series: 'servicecatalog_osb_requests_total{broker="acme",outcome="unclear"}', values: 0+1x33}
      - {series: 'servicecatalog_objects{kind="ServiceInstance",state="ready"}', values: 50x33}
      - {series: 'servicecatalog_objects{kind="ServiceInstance",state="stalled"}', values: 1 1 1 0x30}
      - {series: 'servicecatalog_oldest_operation_age_seconds{kind="ServiceInstance"}', values: 0+300x20 0x12}
      - {series: 'servicecatalog_informer_synced{resource="secrets"}', values: 0 1x32}
      - {series: servicecatalog_queue_stalled_seconds, values: 200 0x32}
      - {series: 'servicecatalog_unreadable_objects{kind="binding"}', values: 0x33}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[3h])', eval_time: 160m, exp_samples: []}

  - name: no server is scraped
    promql_expr_test:
      - expr: &firing count without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - {labels: '{alertname="ServiceCatalogControllerDown",severity="critical"}', value: 1}
          - {labels: '{alertname="ServiceCatalogWebhookDown",severity="critical"}', value: 1}
          - {labels: '{alertname="ServiceCatalogTemplateBrokerDown",severity="warning"}', value: 1}

  - name: a broker that has stopped, and is called only now and then
    interval: 5m
    input_series:
      - *queue
      - *certificate
      - *records
      - {series: 'servicecatalog_broker_calls_failing{broker="acme"}', values: 1x4}
      - {series: 'servicecatalog_broker_calls_failing{broker="other"}', values: 0x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="ServiceCatalogBrokerCallsFailing",broker="acme",severity="warning"}', value: 1}

  - name: a leader that cannot list Secrets, and a binding that cannot be read
    interval: 5m
    input_series:
      - *queue
      - *certificate
      - *records
      - {series: 'servicecatalog_informer_synced{resource="secrets"}', values: 0x4}
      - {series: 'servicecatalog_informer_synced{resource="namespaces"}', values: 1x4}
      - {series: servicecatalog_queue_stalled_seconds, values: 0+300x4}
      - {series: 'servicecatalog_unreadable_objects{kind="binding"}', values: 1x4}
    promql_expr_test:
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - {labels: '{alertname="ServiceCatalogInformerNotSynced",resource="secrets",severity="critical"}', value: 1}
          - {labels: '{alertname="ServiceCatalogQueueStalled",severity="critical"}', value: 1}
          - {labels: '{alertname="ServiceCatalogObjectsUnreadable",kind="binding",severity="warning"}', value: 1}

  - name: a webhook in trouble
    interval: 5m
    input_series:
      - *queue
      - *records
      - {series: servicecatalog_webhook_certificate_expiry_timestamp_seconds, values: 86400x33}
      - {series: 'servicecatalog_admission_reviews_total{verdict="error"}', values: 0+1x33}
      - {series: 'servicecatalog_admission_duration_seconds_bucket{le="0.5"}', values: 0+50x33}
      - {series: 'servicecatalog_admission_duration_seconds_bucket{le="1"}', values: 0+100x33}
      - {series: 'servicecatalog_admission_duration_seconds_bucket{le="+Inf"}', values: 0+100x33}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="ServiceCatalogAdmissionErrors",severity="warning"}', value: 1}
          - {labels: '{alertname="ServiceCatalogAdmissionSlow",severity="warning"}', value: 1}
          - {labels: '{alertname="ServiceCatalogCertificateExpiring",severity="critical"}', value: 1}

  - name: one broker of two is failing
    interval: 5m
    input_series:
      - *queue
      - *certificate
      - *records
      - {series: 'servicecatalog_osb_requests_total{broker="acme",namespace="shop",outcome="unclear"}', values: 0+2x33}
      - {series: 'servicecatalog_osb_requests_total{broker="acme",namespace="shop",outcome="later"}', values: 0+2x33}
      - {series: 'servicecatalog_osb_requests_total{broker="acme",namespace="shop",outcome="done"}', values: 0+3x33}
      - {series: 'servicecatalog_osb_requests_total{broker="acme",namespace="bank",outcome="done"}', values: 0+99x33}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="ServiceCatalogBrokerFailing",severity="warning",broker="acme",namespace="shop"}', value: 1}

  - name: a resource of a template that cannot be put back
    interval: 5m
    input_series:
      - *queue
      - *certificate
      - {series: 'servicecatalog_template_records{kind="instance",state="degraded"}', values: 1x33}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ServiceCatalogTemplateInstancesDegraded",severity="warning",kind="instance"}', value: 1}

  - name: work that does not end
    interval: 5m
    input_series:
      - *certificate
      - *records
      - {series: 'servicecatalog_queue_depth{kind="ServiceBinding"}', values: 101x33}
      - {series: 'servicecatalog_objects{kind="ServiceInstance",state="stalled"}', values: 1x33}
      - {series: 'servicecatalog_oldest_operation_age_seconds{kind="ServiceInstance"}', values: 0+300x33}
    promql_expr_test:
      - expr: *firing
        eval_time: 140m
        exp_samples:
          - {labels: '{alertname="ServiceCatalogBacklog",severity="warning",kind="ServiceBinding"}', value: 1}
          - {labels: '{alertname="ServiceCatalogObjectsStalled",severity="info",kind="ServiceInstance"}', value: 1}
          - {labels: '{alertname="ServiceCatalogOperationStuck",severity="warning",kind="ServiceInstance"}', value: 1}
