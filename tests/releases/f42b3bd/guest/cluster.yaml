apiVersion: v1
kind: Node
metadata: {name: small}
status: {capacity: {cpu: "2"}}
---
apiVersion: v1
kind: Node
metadata: {name: medium, labels: {zone: east}}
status: {capacity: {cpu: "4"}}
---
apiVersion: v1
kind: Node
metadata: {name: large, labels: {zone: west}}
status: {capacity: {cpu: "8"}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: seats, namespace: default}
data: {kind: seats, holder: nobody}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: other, namespace: default}
data: {kind: other, holder: somebody}
---
apiVersion: v1
kind: Pod
metadata: {name: db, labels: {app: db}}
spec:
  nodeName: large
  containers: [{name: main, image: db}]
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 7, podAffinityTerm: {topologyKey: zone, labelSelector: {matchLabels: {app: web}}}}
---
# Reserve returns a write and a wait.
apiVersion: v1
kind: Pod
metadata: {name: writer}
spec: {containers: [{name: main, image: app}]}
---
# The guest calls every import.
apiVersion: v1
kind: Pod
metadata: {name: reader, labels: {app: web}}
spec: {containers: [{name: main, image: app, resources: {requests: {cpu: 250m}}}]}
---
# PreFilter allows only `large`.
apiVersion: v1
kind: Pod
metadata: {name: narrowed}
spec: {containers: [{name: main, image: app}]}
---
# PreFilter skips the Filter, which would reject `small`.
apiVersion: v1
kind: Pod
metadata: {name: unfiltered}
spec: {containers: [{name: main, image: app}]}
---
# PreScore skips the first copy's Score, so the second decides.
apiVersion: v1
kind: Pod
metadata: {name: unscored}
spec: {containers: [{name: main, image: app}]}
---
# The second copy refuses `medium` in Reserve.
apiVersion: v1
kind: Pod
metadata: {name: refused}
spec: {containers: [{name: main, image: app}]}
---
# PreFilter rejects it.
apiVersion: v1
kind: Pod
metadata: {name: shut-out}
spec: {containers: [{name: main, image: app}]}
---
# Filter rejects every node.
apiVersion: v1
kind: Pod
metadata: {name: homeless}
spec: {containers: [{name: main, image: app}]}
---
# Filter returns an error.
apiVersion: v1
kind: Pod
metadata: {name: failing}
spec: {containers: [{name: main, image: app}]}
