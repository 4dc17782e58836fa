apiVersion: v1
kind: Node
metadata: {name: on-demand, labels: {example.com/ssd: "true"}}
status: {capacity: {cpu: 16, memory: 32Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: spot, labels: {example.com/spot: "true"}}
status: {capacity: {cpu: 4, memory: 8Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers:
    - {name: web, image: web, resources: {requests: {cpu: 1, memory: 1Gi}}}
