# Teams share the cluster: ElasticQuota objects bound each namespace, and the one that has least is served first.
plugins:
  extends: default
  sort: {name: DominantResourceFairness}
  filter: [{name: CapacityScheduling}]
  postFilter: [{name: CapacityScheduling}]
