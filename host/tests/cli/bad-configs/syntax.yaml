plugins:
  filter: [{name: NodeName}
  score: []
