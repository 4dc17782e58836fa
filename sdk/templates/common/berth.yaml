plugins:
  extends: default
  filter: [{name: "{{name}}"}]
  score: [{name: "{{name}}", weight: 2}]
pluginsConfig:
  - name: "{{name}}"
    config: {require: example.com/ssd}
