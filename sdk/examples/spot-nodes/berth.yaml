plugins:
  extends: default
  filter: [{name: spot-nodes}]
  score: [{name: spot-nodes, weight: 3}]
pluginsConfig:
  - name: spot-nodes
    config: {label: example.com/spot, value: "true"}
