plugins:
  filter: [{name: Policy}]
