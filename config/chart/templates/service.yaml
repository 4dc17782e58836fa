apiVersion: v1
kind: Service
metadata: {{- include "berth.metadata" . | nindent 2 }}
spec:
  # Each replica has metrics of its own.
  clusterIP: None
  selector: {{- include "berth.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.probePort }}, targetPort: probes}
