pluginsConfig:
  - name: NodeResourcesFit
    config:
      scoringStrategy: {type: MostAlocated}
