apiVersion: v1
kind: ConfigMap
metadata: {name: scheduler}
data:
  notes.txt: Ask the platform team.
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
