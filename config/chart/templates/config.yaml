apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.metadata" . | nindent 2 }}
data:
  berth.yaml: | {{- toYaml .Values.config | nindent 4 }}
