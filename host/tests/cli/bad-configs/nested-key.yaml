pluginsConfig:
  - name: NodeResourcesFit
    limits:
      timeoutMs: 5
      memoryMB: 64
