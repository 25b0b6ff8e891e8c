{{- /* A single pod's Secrets, unless the values name others. Like its volume, they outlive upgrades and the release. */}}
{{- if not (include "rankband.isCluster" .) }}
{{- $name := include "rankband.name" . }}{{ $namespace := .Release.Namespace }}
{{- $wanted := dict "tokens" (not (hasKey .Values.auth "tokenSecret")) }}
{{- $_ := set $wanted "tls" (not (or .Values.tls.mesh (hasKey .Values.tls "certificateSecret"))) }}
{{- range $kind, $generates := $wanted }}
{{- $found := lookup "v1" "Secret" $namespace (printf "%s-%s" $name $kind) }}
{{- $ours := eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) $.Release.Name }}
{{- if and $generates (or $ours (not $found)) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "rankband.metadata" (list $ $kind) | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- if $found }}
  {{- toYaml $found.data | nindent 2 }}
  {{- else if eq $kind "tokens" }}
  secret: {{ randAlphaNum 64 | b64enc }}
  {{- else }}
  {{- $service := printf "%s.%s" $name $namespace }}
  {{- $names := list $name $service (print $service ".svc") (print $service ".svc.cluster.local") "localhost" }}
  {{- $authority := genCA (print $name "-ca") 3650 }}
  {{- $certificate := genSignedCert $name (list "127.0.0.1") $names 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
