{{- define "berth.name" -}}
{{- ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- /* Cluster-wide objects of releases in different namespaces must not collide. */ -}}
{{- define "berth.clusterName" -}}
{{- printf "%s.%s" (include "berth.name" .) .Release.Namespace -}}
{{- end -}}

{{- define "berth.schedulerName" -}}
{{- .Values.config.schedulerName | default "berth" -}}
{{- end -}}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "berth.metadata" -}}
name: {{ include "berth.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "berth.selector" . | nindent 2 }}
{{- end -}}

{{- define "berth.clusterMetadata" -}}
name: {{ include "berth.clusterName" . | quote }}
labels: {{- include "berth.selector" . | nindent 2 }}
{{- end -}}

{{- define "berth.subjects" -}}
- kind: ServiceAccount
  name: {{ include "berth.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end -}}
