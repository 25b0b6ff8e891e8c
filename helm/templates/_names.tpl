{{/* Short enough for a suffix, and for the revision that a StatefulSet puts in a label. */}}
{{- define "rankband.name" -}}
{{- $name := contains "rankband" .Release.Name | ternary .Release.Name (printf "%s-rankband" .Release.Name) | replace "." "-" -}}
{{- if gt (len $name) 40 -}}
{{- $name = printf "%s-%s" (trunc 33 $name | trimSuffix "-") (sha256sum $name | trunc 6) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* These take the root context and a role, which may be "". */}}
{{- define "rankband.selector" -}}
app.kubernetes.io/name: rankband
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{- define "rankband.labels" -}}
{{ include "rankband.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{- define "rankband.metadata" -}}
name: {{ include "rankband.name" (first .) }}{{ with last . }}-{{ . }}{{ end }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "rankband.labels" . | nindent 2 }}
{{- end -}}

{{/* "true" for a cluster, and "" for a single pod. */}}
{{- define "rankband.isCluster" -}}
{{- if or .Values.etcd.endpoints .Values.cassandra.hosts }}true{{ end -}}
{{- end -}}

{{/* The role that serves the API. */}}
{{- define "rankband.front" -}}
{{- empty (include "rankband.isCluster" .) | ternary "single" "router" -}}
{{- end -}}

{{/* The names of the Secrets for tokens and TLS. Each is "" if it is not used. */}}
{{- define "rankband.secrets" -}}
{{- $prefix := empty (include "rankband.isCluster" .) | ternary (include "rankband.name" .) "rankband" -}}
tokens: {{ dig "tokenSecret" (print $prefix "-tokens") .Values.auth | quote }}
tls: {{ .Values.tls.mesh | ternary "" (dig "certificateSecret" (print $prefix "-tls") .Values.tls) | quote }}
{{- end -}}
