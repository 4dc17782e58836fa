plugins:
  extends: default
  postFilter: [{name: preemption-toleration}]
pluginsConfig:
  - name: preemption-toleration
    access: {read: [scheduling.k8s.io/v1/PriorityClass]}
