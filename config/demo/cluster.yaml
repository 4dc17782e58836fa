apiVersion: v1
kind: Node
metadata: {name: small-1, labels: {node.kubernetes.io/instance-type: small}}
status: {capacity: {cpu: 4, memory: 8Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: small-2, labels: {node.kubernetes.io/instance-type: small}}
status: {capacity: {cpu: 4, memory: 8Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: large, labels: {node.kubernetes.io/instance-type: large}}
status: {capacity: {cpu: 16, memory: 32Gi, pods: 110}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: node-prices, namespace: kube-system}
data: {small: "0.05", large: "0.40"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: web, image: web, resources: {requests: {cpu: 1, memory: 2Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: training, namespace: lab}
spec:
  containers:
    - {name: train, image: train, resources: {requests: {cpu: 32}}}
