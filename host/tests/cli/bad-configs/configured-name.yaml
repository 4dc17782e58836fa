pluginsConfig:
  - name: NodeResourcesFitt
    config: {}
