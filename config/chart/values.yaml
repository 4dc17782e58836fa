image:
  # Build the Dockerfile, push the image, and name it here.
  repository: berth
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One leads, and the others stand by with warm caches.
replicas: 2

# Berth's configuration file. A change reaches the running pods without a restart.
config:
  schedulerName: berth
  plugins:
    extends: default
    autoload: true

plugins:
  # A ConfigMap of NAME.wasm files, which you create. It holds up to 1 MiB.
  configMap: ""
  # Or any volume source, such as {persistentVolumeClaim: {claimName: plugins}}.
  volume: {}
  # A Secret of type kubernetes.io/dockerconfigjson, for oci:// sources.
  registrySecret: ""

# The volume source of each pod's state folder. The default, an emptyDir, outlives a container and not its pod.
stateVolume: {}

rbac:
  # For the kinds that your plugins watch: list and watch, and patch if they write.
  extraRules: []

# Sends the new pods of some namespaces to Berth, unless they name a scheduler.
# In Kubernetes 1.34 the API server needs --feature-gates=MutatingAdmissionPolicy=true
# and --runtime-config=admissionregistration.k8s.io/v1beta1=true.
routing:
  enabled: false
  apiVersion: admissionregistration.k8s.io/v1beta1
  # By name. If this is empty, the namespaces labelled berth.dev/scheduler=SCHEDULER-NAME.
  namespaces: []

# text or json
logFormat: json
probePort: 10259
env: []
podAnnotations: {}
priorityClassName: system-cluster-critical
resources:
  requests: {cpu: 250m, memory: 256Mi}
nodeSelector: {}
tolerations: []
