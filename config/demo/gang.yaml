# Three nodes of four GPUs, and two Jobs whose workers each take one.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-1, labels: {rack: a}}, status: {capacity: &room {cpu: 64, memory: 512Gi, nvidia.com/gpu: 4}}}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-2, labels: {rack: b}}, status: {capacity: *room}}
  - {apiVersion: v1, kind: Node, metadata: {name: gpu-3, labels: {rack: b}}, status: {capacity: *room}}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: pretrain}
spec: {minMember: 16}
---
apiVersion: batch/v1
kind: Job
metadata: {name: pretrain}
spec:
  parallelism: 16
  template:
    metadata: {labels: {scheduling.x-k8s.io/pod-group: pretrain}}
    spec:
      restartPolicy: Never
      containers: [{name: worker, image: trainer, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: finetune, annotations: {berth.dev/required-topology: rack}}
spec: {minMember: 6}
---
apiVersion: batch/v1
kind: Job
metadata: {name: finetune}
spec:
  parallelism: 6
  template:
    metadata: {labels: {scheduling.x-k8s.io/pod-group: finetune}}
    spec:
      restartPolicy: Never
      containers: [{name: worker, image: trainer, resources: {limits: {nvidia.com/gpu: 1}}}]
