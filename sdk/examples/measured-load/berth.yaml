plugins:
  extends: default
  filter: [{name: measured-load}]
  score: [{name: measured-load, weight: 3}]
pluginsConfig:
  - name: measured-load
    config: {maxLoad: 0.9}
    access: {read: [v1/ConfigMap]}
