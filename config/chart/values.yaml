image:
  # Build the Dockerfile, push the image, and name it here.
  repository: berth
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# singleCluster, multiCluster or agent. Install one release for each role.
role: singleCluster

# One leads, and the others stand by with warm caches. The other roles run one pod.
replicas: 2

# The configuration file of the singleCluster role. A change reaches the running pods without a restart.
# Helm merges what you set with the defaults below. They are left out of a file that has `kind` or `profiles`.
config:
  schedulerName: berth
  plugins:
    extends: default
    autoload: true

# The text of a whole configuration file, for any role, with nothing merged in: --set-file configFile=berth.yaml
configFile: ""

multiCluster:
  # Its configuration file, which needs remoteClusters.
  config: {}
  # A Secret with the agents' tokens and certificates. In tokenFile and caFile, a key is ../agents/KEY.
  agentsSecret: ""
  # The claim that holds the accepted pods, unless stateVolume is set. Uninstalling leaves it.
  storage: {size: 1Gi, className: ""}

agent:
  # Its configuration file. With no plugin sections, it runs the default profile.
  config: {}

# The REST API of the multiCluster and agent roles.
api:
  # A Secret whose key `tokens` has the bearer tokens, one to a line.
  tokenSecret: ""
  # A Secret of type kubernetes.io/tls.
  tlsSecret: ""
  # Without tokens, anyone who reaches the API can run pods.
  insecureNoAuth: false
  # 8080 for multiCluster and 8081 for an agent, unless set.
  port: 0
  serviceType: ClusterIP

plugins:
  # A ConfigMap of NAME.wasm files, which you create. It holds up to 1 MiB.
  configMap: ""
  # Or any volume source, such as {persistentVolumeClaim: {claimName: plugins}}.
  volume: {}
  # A Secret of type kubernetes.io/dockerconfigjson, for oci:// sources.
  registrySecret: ""

# The live page, and the record of decisions for `berth why`. They listen on the pod's loopback, for `kubectl port-forward`.
dashboard:
  enabled: false
  port: 8080
  # The size of the record, in the state folder.
  decisionsMiB: 64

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
  # The profile that gets them. It defaults to the configuration's schedulerName, or else to berth.
  schedulerName: ""
  # It defaults to the newest version that the API server has.
  apiVersion: ""
  # By name. If this is empty, the namespaces labelled berth.dev/scheduler=SCHEDULER-NAME.
  namespaces: []

# These need the Prometheus Operator's kinds, and Grafana's sidecar. Labels are how each finds its objects.
monitoring:
  serviceMonitor: {enabled: false, interval: 30s, labels: {}}
  alerts: {enabled: false, labels: {}}
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}}

# Puts the Lease's requests at the leader-election priority level, so that a busy server does not queue them.
flowSchema: true

# text or json
logFormat: json
probePort: 10259
env: []
podAnnotations: {}
priorityClassName: system-cluster-critical
# Some clusters admit a pod of a system- priority class only in a namespace that has a quota for it.
priorityQuota: true
resources:
  requests: {cpu: 250m, memory: 256Mi}
nodeSelector: {}
tolerations: []
