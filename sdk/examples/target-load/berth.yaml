dataSources:
  - name: CpuLoad
    prometheus:
      address: http://prometheus.monitoring:9090
      query: 1 - avg by (node) (rate(node_cpu_seconds_total{mode="idle"}[5m]))
    intervalSeconds: 30
plugins:
  extends: default
  # This spreads pods out, which is the opposite of packing.
  disabled: [{name: NodeResourcesBalancedAllocation}]
  score: [{name: target-load, weight: 10}]
pluginsConfig:
  - name: target-load
    config: {targetPercent: 40}
    access: {read: [data.berth.dev/v1/CpuLoad]}
