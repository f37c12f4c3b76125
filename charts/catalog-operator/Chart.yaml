apiVersion: v2
name: catalog-operator
description: An operator that installs, upgrades and repairs the service catalog
type: application
version: 0.4.0
appVersion: 0.4.0
kubeVersion: ">=1.21.0-0"
keywords: [service-catalog, open-service-broker, operator]
