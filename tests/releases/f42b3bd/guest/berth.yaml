plugins:
  filter: [{name: First}]
  score: [{name: First, weight: 2}, {name: Second}]
  reserve: [{name: First}, {name: Second}]
pluginsConfig:
  - {name: First, access: {write: [v1/ConfigMap]}, onFailure: reject}
  - {name: Second, config: {role: second}, onFailure: reject}
