# Something for each example to decide. Without any of them, every pod goes to the large node.
apiVersion: v1
kind: Node
metadata:
  name: large
  annotations: {example.com/maintenance: 2020-01-01T00:00:00Z/2100-01-01T00:00:00Z}
status: {capacity: {cpu: 64, memory: 128Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: small, labels: {example.com/spot: "true", example.com/tenant: red}}
status: {capacity: {cpu: 4, memory: 8Gi}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: node-load, namespace: kube-system}
data: {large: "0.95", small: "0.2"}
---
apiVersion: v1
kind: Pod
metadata: {name: solver-1, labels: {example.com/tenant: red, example.com/licence: solver}}
spec: {containers: [{name: solver, image: solver, resources: {requests: {cpu: 1, memory: 1Gi}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: solver-2, labels: {example.com/tenant: red, example.com/licence: solver}}
spec: {containers: [{name: solver, image: solver, resources: {requests: {cpu: 1, memory: 1Gi}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: solver-3, labels: {example.com/tenant: red, example.com/licence: solver}}
spec: {containers: [{name: solver, image: solver, resources: {requests: {cpu: 1, memory: 1Gi}}}]}
