{{- if and (eq .Values.role "multiCluster") (not .Values.stateVolume) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "berth.metadata" . | nindent 2 }}
  annotations:
    # It holds pods that exist nowhere else.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.multiCluster.storage.className }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.multiCluster.storage.size | quote }}}
{{- end }}
