{{- /* What the schema cannot say clearly. Each would otherwise be found by a pod that fails to start. */}}
{{- with .Values }}
{{- if not (or .auth.tokenSecret .auth.jwksUrl) }}
{{- fail "Rankband does not serve a network without auth: set auth.tokenSecret or auth.jwksUrl" }}
{{- end }}
{{- if and .auth.jwksUrl (not .auth.issuer) }}
{{- fail "auth.jwksUrl needs auth.issuer: the `iss` of its tokens" }}
{{- end }}
{{- if not (or .tls.certificateSecret .tls.mesh) }}
{{- fail "Rankband does not serve a network without TLS: set tls.certificateSecret, or tls.mesh if a mesh encrypts it" }}
{{- end }}
{{- if and .ingest.replicas (not (and .ingest.brokers .ingest.topics)) }}
{{- fail "ingest.replicas needs ingest.brokers and ingest.topics" }}
{{- end }}
{{- if gt (int .router.minReplicas) (int .router.maxReplicas) }}
{{- fail "router.minReplicas is over router.maxReplicas" }}
{{- end }}
{{- end }}
