{{- $monitoring := .Values.monitoring | default dict -}}
{{- if dig "serviceMonitor" "enabled" false $monitoring }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "berth.metadata" . | nindent 2 }}
    {{- include "berth.moreLabels" $monitoring.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: {{- include "berth.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ $monitoring.serviceMonitor.interval | default "30s" | quote }}}
{{- end }}
{{- if dig "alerts" "enabled" false $monitoring }}
{{- $own := printf "namespace=%q,job=%q" .Release.Namespace (include "berth.name" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "berth.metadata" . | nindent 2 }}
    {{- include "berth.moreLabels" $monitoring.alerts.labels }}
spec:
  groups:
    - name: berth
      rules:
        {{- range .Files.Get "monitoring/alerts.yaml" | replace "RELEASE" $own | fromYamlArray }}
        {{- if has $.Values.role (.roles | default (list $.Values.role)) }}
        - {{ omit . "roles" | toJson }}
        {{- end }}
        {{- end }}
{{- end }}
{{- if dig "dashboard" "enabled" false $monitoring }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" (include "berth.name" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "berth.selector" . | nindent 4 }}
    {{- include "berth.moreLabels" ($monitoring.dashboard.labels | default (dict "grafana_dashboard" "1")) }}
data:
  berth.json: {{ .Files.Get "monitoring/dashboard.yaml" | fromYaml | toJson | quote }}
{{- end }}
