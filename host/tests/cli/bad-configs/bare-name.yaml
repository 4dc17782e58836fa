plugins:
  filter: [NodeName]
