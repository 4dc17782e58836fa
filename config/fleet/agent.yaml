# An agent with Vela's plugins. Without the two plugin sections, it runs kube-scheduler's default profile.
listenOn: ["127.0.0.1:8081"]
samplingPlugins:
  samplingStrategies: [{name: RandomSamplingStrategy}, {name: RoundRobinSamplingStrategy}]
  preFilter: [{name: ResourcesFit}, {name: GeoLocation}, {name: BatteryLevel}]
  filter: [{name: ResourcesFit}, {name: GeoLocation}, {name: BatteryLevel}]
  score: [{name: ResourcesFit}, {name: GeoLocation}]
bindingPlugins:
  checkConflicts: [{name: ResourcesFit}]
