apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.metadata" . | nindent 2 }}
data:
  berth.yaml: {{ include "berth.config" . | toYaml | indent 2 | trimPrefix "  " }}
