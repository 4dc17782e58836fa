pluginsConfig:
  - name: NodeName
    access:
      read: [configmaps]
