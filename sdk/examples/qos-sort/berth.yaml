plugins:
  extends: default
  sort: {name: qos-sort}
