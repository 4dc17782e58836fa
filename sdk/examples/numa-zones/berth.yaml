plugins:
  extends: default
  filter: [{name: numa-zones}]
  score: [{name: numa-zones}]
  reserve: [{name: numa-zones}]
pluginsConfig:
  - name: numa-zones
    access: {read: [topology.node.k8s.io/v1alpha2/NodeResourceTopology]}
