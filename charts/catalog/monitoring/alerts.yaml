# A plain Prometheus rule file. The chart wraps it in a PrometheusRule.
groups:
  - name: service-catalog
    rules:
      - alert: ServiceCatalogControllerDown
        expr: absent(servicecatalog_queue_depth)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No controller is at work, so nothing is provisioned, bound or deleted.
          description: Run kubectl catalog doctor.
      - alert: ServiceCatalogWebhookDown
        expr: absent(servicecatalog_webhook_certificate_expiry_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No webhook answers, so brokers, instances and bindings cannot be created or changed.
          description: Run kubectl catalog doctor.
      - alert: ServiceCatalogInformerNotSynced
        expr: min by (resource) (servicecatalog_informer_synced) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A server cannot list or watch {{ $labels.resource }}, so it acts on nothing or on an outdated view.
          description: The controller's /readyz and both servers' logs have the API server's error.
      - alert: ServiceCatalogQueueStalled
        expr: max(servicecatalog_queue_stalled_seconds) > 120
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Objects are queued, and the controller starts no reconcile.
          description: See the controller's /readyz and its log.
      - alert: ServiceCatalogObjectsUnreadable
        expr: max by (kind) (servicecatalog_unreadable_objects) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some objects of kind {{ $labels.kind }} have a field that cannot be read.
          description: Run kubectl catalog doctor, which names them.
      - alert: ServiceCatalogCertificateExpiring
        expr: min(servicecatalog_webhook_certificate_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The webhook's certificate expires within a week, and should have been renewed by now.
          description: See the webhook's log, or whatever issues the certificate.
      - alert: ServiceCatalogAdmissionErrors
        expr: sum(rate(servicecatalog_admission_reviews_total{verdict="error"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook keeps failing to reach a verdict.
          description: See the webhook's log.
      - alert: ServiceCatalogAdmissionSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(servicecatalog_admission_duration_seconds_bucket[10m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One admission in a hundred takes over half a second.
          description: See whether the webhook is short of CPU, or a plan's schema is costly to check.
      - alert: ServiceCatalogBrokerFailing
        expr: |
          sum by (broker, namespace) (rate(servicecatalog_osb_requests_total{outcome=~"later|unclear"}[30m]))
            / sum by (broker, namespace) (rate(servicecatalog_osb_requests_total[30m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most calls to the broker {{ $labels.broker }} get no clear answer, or have to be repeated.
          description: Run kubectl catalog describe broker {{ $labels.broker }}.
      - alert: ServiceCatalogBrokerCallsFailing
        expr: max by (broker, namespace) (servicecatalog_broker_calls_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Every recent call to the broker {{ $labels.broker }} has failed.
          description: Run kubectl catalog doctor, and check that the broker is up.
      - alert: ServiceCatalogObjectsStalled
        expr: max by (kind) (servicecatalog_objects{state="stalled"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Some objects of kind {{ $labels.kind }} go no further until someone changes them.
          description: Their Stalled condition says why.
      - alert: ServiceCatalogOperationStuck
        expr: max by (kind) (servicecatalog_oldest_operation_age_seconds) > 2 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An operation on an object of kind {{ $labels.kind }} has run for over two hours.
          description: Its status says what the broker last answered.
      - alert: ServiceCatalogBacklog
        expr: max by (kind) (servicecatalog_queue_depth) > 100
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over 100 objects of kind {{ $labels.kind }} have been queued for half an hour.
          description: See whether a broker is slow, or the controller is short of CPU.
  # The chart leaves this group out unless broker.enabled.
  - name: service-catalog-templates
    rules:
      - alert: ServiceCatalogTemplateBrokerDown
        expr: absent(servicecatalog_template_records)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The built-in broker is not at work, so no instance of a template is made, repaired or deleted.
          description: Run kubectl catalog doctor.
      - alert: ServiceCatalogTemplateInstancesDegraded
        expr: max by (kind) (servicecatalog_template_records{state="degraded"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A resource of a template's {{ $labels.kind }} is not ready, or cannot be put back.
          description: Run kubectl get events --all-namespaces --field-selector reason=ResourceNotReady.
