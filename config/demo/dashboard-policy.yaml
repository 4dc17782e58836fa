# The policy of `./dev demo dashboard`: the default profile with quotas, and one plugin on trial as a shadow.
plugins:
  extends: default
  autoload: true
  filter: [{name: CapacityScheduling}]
  postFilter: [{name: CapacityScheduling}]
  score: [{name: LeastRequestedPriority, weight: 2}]
pluginsConfig:
  - {name: LeastRequestedPriority, mode: shadow}
