{{- if and .Values.plugins.configMap .Values.plugins.volume }}{{ fail "set plugins.configMap or plugins.volume, not both" }}{{ end -}}
{{- $apiPort := include "berth.apiPort" . -}}
{{- $isFleet := eq .Values.role "multiCluster" -}}
{{- $secrets := include "berth.secrets" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "berth.metadata" . | nindent 2 }}
spec:
  {{- if $apiPort }}
  # A new pod could not become ready while the old one has the database or the Lease.
  replicas: 1
  strategy: {type: Recreate}
  {{- else }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "berth.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "berth.selector" . | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      serviceAccountName: {{ include "berth.name" . | quote }}
      automountServiceAccountToken: {{ not $isFleet }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{- toYaml .Values.image.pullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "berth.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: berth
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - {{ ternary "agent" "run" (eq .Values.role "agent") }}
            {{- if not $isFleet }}
            - --leader-elect
            - --lease={{ .Release.Namespace }}/{{ include "berth.name" . }}
            - --identity=$(POD_NAME)
            {{- end }}
            {{- if $secrets.tokens }}
            - --token-file=/etc/berth/tokens/tokens
            {{- else if and $apiPort .Values.api.insecureNoAuth }}
            - --insecure-no-auth
            {{- else if $apiPort }}{{ fail "set api.tokenSecret, or api.insecureNoAuth to let anyone run pods" }}
            {{- end }}
            {{- if $secrets.tls }}
            - --tls-cert=/etc/berth/tls/tls.crt
            - --tls-key=/etc/berth/tls/tls.key
            {{- end }}
            - --config=/etc/berth/config/berth.yaml
            - --plugin-dir=/etc/berth/plugins
            - --state-dir=/var/lib/berth
            - --listen=:{{ .Values.probePort }}
            {{- if .Values.dashboard.enabled }}
            {{- if $apiPort }}{{ fail "dashboard.enabled is for the role singleCluster" }}{{ end }}
            - --dashboard=127.0.0.1:{{ .Values.dashboard.port }}
            - --decisions-size={{ .Values.dashboard.decisionsMiB }}
            {{- else if not $apiPort }}
            - --decisions-size=0
            {{- end }}
            - --log-format={{ .Values.logFormat }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: DOCKER_CONFIG, value: /etc/berth/registry}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: probes, containerPort: {{ .Values.probePort }}}
            {{- with $apiPort }}
            - {name: api, containerPort: {{ . }}}
            {{- end }}
          # On a busy node, the process may be slow to start.
          startupProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 2
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
          readinessProbe:
            {{- if eq .Values.role "agent" }}
            httpGet: {path: /samples/status, port: api, scheme: {{ if $secrets.tls }}HTTPS{{ else }}HTTP{{ end }}}
            {{- else }}
            httpGet: {path: /readyz, port: probes}
            {{- end }}
            periodSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # With a subPath, the kubelet would never update them.
          volumeMounts:
            - {name: config, mountPath: /etc/berth/config, readOnly: true}
            - {name: plugins, mountPath: /etc/berth/plugins, readOnly: true}
            - {name: state, mountPath: /var/lib/berth}
            {{- range $folder, $_ := $secrets }}
            - {name: {{ $folder }}, mountPath: /etc/berth/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- if .Values.plugins.registrySecret }}
            - {name: registry, mountPath: /etc/berth/registry, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "berth.name" . | quote }}}
        - name: plugins
          {{- if .Values.plugins.configMap }}
          configMap: {name: {{ .Values.plugins.configMap | quote }}}
          {{- else }}
          {{- toYaml (.Values.plugins.volume | default (dict "emptyDir" dict)) | nindent 10 }}
          {{- end }}
        - name: state
          {{- $claim := dict "persistentVolumeClaim" (dict "claimName" (include "berth.name" .)) }}
          {{- toYaml (.Values.stateVolume | default (ternary $claim (dict "emptyDir" dict) $isFleet)) | nindent 10 }}
        {{- range $folder, $secret := $secrets }}
        - name: {{ $folder }}
          secret: {secretName: {{ $secret | quote }}}
        {{- end }}
        {{- with .Values.plugins.registrySecret }}
        - name: registry
          secret:
            secretName: {{ . | quote }}
            items: [{key: .dockerconfigjson, path: config.json}]
        {{- end }}
{{- if and (not $apiPort) (gt (int .Values.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "berth.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "berth.selector" . | nindent 6 }}
{{- end }}
