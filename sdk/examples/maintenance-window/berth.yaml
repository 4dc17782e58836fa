plugins:
  extends: default
  filter: [{name: maintenance-window}]
  score: [{name: maintenance-window}]
pluginsConfig:
  - name: maintenance-window
    config: {marginMinutes: 60}
