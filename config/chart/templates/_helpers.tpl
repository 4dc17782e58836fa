{{- define "berth.name" -}}
{{- ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- /* Cluster-wide objects of releases in different namespaces must not collide. */ -}}
{{- define "berth.clusterName" -}}
{{- printf "%s.%s" (include "berth.name" .) .Release.Namespace -}}
{{- end -}}

{{- /* The scheduler that routing names. It fails if no profile has that name. */ -}}
{{- define "berth.schedulerName" -}}
{{- $names := include "berth.profiles" . | fromJsonArray -}}
{{- $config := include "berth.config" . | fromYaml -}}
{{- $name := .Values.routing.schedulerName | default $config.schedulerName | default "berth" | toString -}}
{{- if not (has $name $names) -}}
{{- fail (printf "routing would send pods to the scheduler %q, and no profile has that name; set routing.schedulerName to %s" $name (join " or " $names)) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- /* The name of each profile, as a JSON array. */ -}}
{{- define "berth.profiles" -}}
{{- $config := include "berth.config" . | fromYaml -}}
{{- $unnamed := ternary "default-scheduler" "berth" (hasKey $config "kind") -}}
{{- $names := list -}}
{{- range $config.profiles | default (list $config) -}}
{{- $names = append $names (.schedulerName | default $unnamed | toString) -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}

{{- define "berth.routingVersion" -}}
{{- $group := "admissionregistration.k8s.io" -}}
{{- /* Without a server to ask, as in `helm template`, the version of Kubernetes decides. */ -}}
{{- $version := ternary "v1" "v1beta1" (semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version) -}}
{{- range list "v1alpha1" "v1beta1" "v1" -}}
{{- if $.Capabilities.APIVersions.Has (printf "%s/%s/MutatingAdmissionPolicy" $group .) }}{{ $version = . }}{{ end -}}
{{- end -}}
{{- .Values.routing.apiVersion | default (printf "%s/%s" $group $version) -}}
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

{{- /* Quoted, since --set makes a number of a value such as 1. */ -}}
{{- define "berth.moreLabels" -}}
{{- range $key, $value := . }}
    {{ $key | quote }}: {{ $value | quote }}
{{- end -}}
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
{{- if .Values.configFile -}}
{{- $file := ternary .Values.configFile (toYaml .Values.configFile) (kindIs "string" .Values.configFile) -}}
{{- trimPrefix "\ufeff" $file -}}
{{- else if eq .Values.role "multiCluster" -}}
{{- $_ := required "set multiCluster.config.remoteClusters" .Values.multiCluster.config.remoteClusters -}}
{{- toYaml (merge dict .Values.multiCluster.config (dict "submitPodListenOn" $addresses)) -}}
{{- else if eq .Values.role "agent" -}}
{{- toYaml (merge dict .Values.agent.config (dict "listenOn" $addresses)) -}}
{{- else if or .Values.config.kind .Values.config.profiles -}}
{{- /* Only what the user has set stays, so that Berth can refuse it if it is wrong there. */ -}}
{{- $config := deepCopy .Values.config -}}
{{- range $key, $default := dict "schedulerName" "berth" "plugins" (dict "extends" "default" "autoload" true) -}}
{{- if deepEqual (get $config $key) $default }}{{ $_ := unset $config $key }}{{ end -}}
{{- end -}}
{{- toYaml $config -}}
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
