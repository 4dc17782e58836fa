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

{{- /* Not empty for the roles that have a REST API. */ -}}
{{- define "berth.apiPort" -}}
{{- if eq .Values.role "multiCluster" }}{{ .Values.api.port | default 8080 }}
{{- else if eq .Values.role "agent" }}{{ .Values.api.port | default 8081 }}
{{- else if ne .Values.role "singleCluster" }}{{ fail "role must be singleCluster, multiCluster or agent" }}
{{- end -}}
{{- end -}}

{{- define "berth.config" -}}
{{- $addresses := list (printf "0.0.0.0:%s" (include "berth.apiPort" .)) -}}
{{- if eq .Values.role "multiCluster" -}}
{{- $_ := required "set multiCluster.config.remoteClusters" .Values.multiCluster.config.remoteClusters -}}
{{- toYaml (merge dict .Values.multiCluster.config (dict "submitPodListenOn" $addresses)) -}}
{{- else if eq .Values.role "agent" -}}
{{- toYaml (merge dict .Values.agent.config (dict "listenOn" $addresses)) -}}
{{- else -}}
{{- toYaml .Values.config -}}
{{- end -}}
{{- end -}}

{{- /* The Secrets to mount whole, by their folder in /etc/berth. */ -}}
{{- define "berth.secrets" -}}
{{- if include "berth.apiPort" . }}
{{- with .Values.api.tokenSecret }}
tokens: {{ . | quote }}
{{- end }}
{{- with .Values.api.tlsSecret }}
tls: {{ . | quote }}
{{- end }}
{{- if and (eq .Values.role "multiCluster") .Values.multiCluster.agentsSecret }}
agents: {{ .Values.multiCluster.agentsSecret | quote }}
{{- end }}
{{- end }}
{{- end -}}
