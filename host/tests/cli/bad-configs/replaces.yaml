pluginsConfig:
  - name: NodePrice
    mode: shadow
    replaces: GpuShare
