apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" . | nindent 2 }}
spec:
  # Each replica has metrics of its own.
  clusterIP: None
  # A replica that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  selector: {{- include "berth.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.probePort }}, targetPort: probes}
{{- with include "berth.apiPort" . }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ printf "%s-api" (include "berth.name" $ | trunc 59) | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "berth.selector" $ | nindent 4 }}
spec:
  type: {{ $.Values.api.serviceType }}
  selector: {{- include "berth.selector" $ | nindent 4 }}
  ports:
    - {name: api, port: {{ . }}, targetPort: api}
{{- end }}
