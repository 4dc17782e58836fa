pluginsConfig:
  - name: NodeName
    onFailure: skipp
