# Prefers cheap nodes, and keeps a pod within its annotation berth.dev/max-price. Prices apply as they change:
#   kubectl -n kube-system create configmap node-prices --from-literal=small=0.05 --from-literal=large=0.40
plugins:
  extends: default
  filter: [{name: NodePrice}]
  score: [{name: NodePrice, weight: 3}]
pluginsConfig:
  - name: NodePrice
    config:
      namespace: kube-system
      configMap: node-prices
      label: node.kubernetes.io/instance-type
    access:
      read: [v1/ConfigMap]
