plugins:
  extends: default
  score: [{name: pod-state, weight: 5}]
