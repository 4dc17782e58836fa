{{- if and .Values.routing.enabled (eq .Values.role "singleCluster") }}
apiVersion: {{ include "berth.routingVersion" . }}
kind: MutatingAdmissionPolicy
metadata: {{- include "berth.clusterMetadata" . | nindent 2 }}
spec:
  # If it fails, the pod goes to the cluster's own scheduler.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    # Berth's own pods must not wait for Berth.
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ .Release.Namespace | quote }}]}
  matchConditions:
    - name: names-no-scheduler
      expression: object.spec.?schedulerName.orValue("default-scheduler") == "default-scheduler"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: {{ printf "[JSONPatch{op: \"add\", path: \"/spec/schedulerName\", value: %q}]" (include "berth.schedulerName" .) | quote }}
---
apiVersion: {{ include "berth.routingVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata: {{- include "berth.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "berth.clusterName" . | quote }}
  matchResources:
    namespaceSelector:
      {{- with .Values.routing.namespaces }}
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson (toStrings .) }}}
      {{- else }}
      matchLabels: {berth.dev/scheduler: {{ include "berth.schedulerName" . | quote }}}
      {{- end }}
{{- end }}
