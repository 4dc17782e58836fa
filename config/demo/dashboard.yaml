# The workloads of `./dev demo dashboard`. Its script makes the nodes.
apiVersion: v1
kind: ConfigMap
metadata: {name: node-prices, namespace: kube-system}
data: {small: "0.20", large: "1.60", gpu: "2.40"}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: vision, namespace: vision}
spec: {min: {cpu: 200, nvidia.com/gpu: 16}, max: {cpu: 400, nvidia.com/gpu: 40}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: speech, namespace: speech}
spec: {min: {cpu: 200, nvidia.com/gpu: 32}, max: {cpu: 400, nvidia.com/gpu: 40}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: finetune, namespace: vision}
spec: {minMember: 12}
---
apiVersion: batch/v1
kind: Job
metadata: {name: finetune, namespace: vision}
spec:
  parallelism: 12
  template:
    metadata: {labels: {scheduling.x-k8s.io/pod-group: finetune}}
    spec:
      restartPolicy: Never
      containers: [{name: worker, image: trainer, resources: {limits: {cpu: 8, nvidia.com/gpu: 2}}}]
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: pretrain, namespace: speech}
spec: {minMember: 16}
---
apiVersion: batch/v1
kind: Job
metadata: {name: pretrain, namespace: speech}
spec:
  parallelism: 16
  template:
    metadata: {labels: {scheduling.x-k8s.io/pod-group: pretrain}}
    spec:
      restartPolicy: Never
      containers: [{name: worker, image: trainer, resources: {limits: {cpu: 8, nvidia.com/gpu: 2}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 180
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: web, resources: {requests: {cpu: 2, memory: 4Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cart, namespace: shop}
spec:
  replicas: 90
  selector: {matchLabels: {app: cart}}
  template:
    metadata: {labels: {app: cart}}
    spec:
      containers: [{name: cart, image: cart, resources: {requests: {cpu: 1, memory: 2Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: shop}
spec:
  replicas: 24
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search}}
    spec:
      containers: [{name: search, image: search, resources: {requests: {cpu: 12, memory: 64Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reports, namespace: shop}
spec:
  replicas: 3
  selector: {matchLabels: {app: reports}}
  template:
    metadata: {labels: {app: reports}}
    spec:
      containers: [{name: reports, image: reports, resources: {requests: {cpu: 96}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: db, image: db, resources: {requests: {cpu: 4}}}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: orders}}]
