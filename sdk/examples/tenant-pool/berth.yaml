plugins:
  extends: default
  filter: [{name: tenant-pool}]
pluginsConfig:
  - name: tenant-pool
    config: {label: example.com/tenant}
