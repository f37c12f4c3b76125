apiVersion: v2
name: catalog
description: Order services from Open Service Brokers with kubectl, and bind to them through Secrets
type: application
version: 0.4.0
appVersion: 0.4.0
kubeVersion: ">=1.21.0-0"
keywords: [service-catalog, open-service-broker]
