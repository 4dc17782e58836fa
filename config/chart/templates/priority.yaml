{{- /* After `helm upgrade --reuse-values` a new value is missing, which must mean its default. */ -}}
{{- if and (ne (toString .Values.priorityQuota) "false") (hasPrefix "system-" (toString .Values.priorityClassName)) }}
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "berth.metadata" . | nindent 2 }}
spec:
  # It is here to permit, and must not limit other pods of this class in the namespace.
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName | quote }}]}
{{- end }}
{{- if and (ne (toString .Values.flowSchema) "false") (ne .Values.role "multiCluster") }}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {{- include "berth.clusterMetadata" . | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  # Behind Kubernetes' own schemas for leader election, and ahead of those for service accounts.
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ include "berth.name" . | quote }}, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ .Release.Namespace | quote }}]
{{- end }}
