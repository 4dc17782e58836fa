pluginsConfig:
  - name: NodeResourcesFit
    config:
      scoringStrategy:
        resouces: []
