pluginsConfig:
  - name: NodePorts
    sha256: abc
