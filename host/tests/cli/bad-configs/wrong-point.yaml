plugins:
  filter: [{name: ImageLocality}]
