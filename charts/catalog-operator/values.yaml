# The image with its tag, as you pushed it. Empty: service-catalog:<the chart's appVersion>, loaded onto the nodes.
# The catalog runs the same image, unless the ServiceCatalog names another.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets, or {name: ...} objects. For the operator's pods; the ServiceCatalog has its own list.
imagePullSecrets: []

# The catalog's objects are named as the chart `catalog` names them for a release of this name.
# To adopt a Helm release, give its name here. Do not change it afterwards.
releaseName: catalog
# The version that the operator installs and reports. Empty: its own version. Set it for a build of your own.
version: ""
# How often the webhook's certificate is checked.
certificateCheckInterval: 15s

# text or json
logFormat: text
# error, warn, info, debug or trace
logLevel: info

# One replica is the leader, and the others are on standby.
replicas: 1
resources:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 128Mi}
affinity: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
