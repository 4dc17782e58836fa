plugins:
  extends: default
  filter: [{name: licences}]
  reserve: [{name: licences}]
pluginsConfig:
  - name: licences
    config: {seats: {solver: 2}}
