# Fills nodes before it uses new ones, so that an autoscaler can remove the empty ones.
plugins:
  extends: default
  score: [{name: NodeResourcesFit, weight: 5}]
pluginsConfig:
  - name: NodeResourcesFit
    config:
      scoringStrategy: {type: MostAllocated}
