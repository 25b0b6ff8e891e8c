{{- /* What the schema cannot say clearly. Each would otherwise be found by a pod that fails to start. */}}
{{- $secrets := include "rankband.secrets" . | fromYaml }}{{ $cluster := include "rankband.isCluster" . }}
{{- $other := empty $cluster | ternary "node" "single" }}
{{- if lookup "apps/v1" "StatefulSet" .Release.Namespace (printf "%s-%s" (include "rankband.name" .) $other) }}
{{- if $cluster }}
{{- fail "This release is a single pod, and a cluster would not have its scores. Back it up, uninstall it, and restore into Cassandra" }}
{{- end }}
{{- fail "This release is a cluster: set etcd.endpoints and cassandra.hosts, such as [etcd:2379] and [cassandra]" }}
{{- end }}
{{- with .Values }}
{{- if and $cluster (not (and .etcd.endpoints .cassandra.hosts)) }}
{{- fail "A cluster needs both etcd.endpoints and cassandra.hosts. With neither, the chart runs a single pod" }}
{{- end }}
{{- if and .ingest.replicas (not $cluster) }}
{{- fail "ingest.replicas needs a cluster: set etcd.endpoints and cassandra.hosts" }}
{{- end }}
{{- if not (or $secrets.tokens .auth.jwksUrl) }}
{{- fail "Rankband does not serve a network without auth: set auth.tokenSecret or auth.jwksUrl" }}
{{- end }}
{{- if and .auth.jwksUrl (not .auth.issuer) }}
{{- fail "auth.jwksUrl needs auth.issuer: the `iss` of its tokens" }}
{{- end }}
{{- if not (or $secrets.tls .tls.mesh) }}
{{- fail "Rankband does not serve a network without TLS: set tls.certificateSecret, or tls.mesh if a mesh encrypts it" }}
{{- end }}
{{- if and .ingest.replicas (not (and .ingest.brokers .ingest.topics)) }}
{{- fail "ingest.replicas needs ingest.brokers and ingest.topics" }}
{{- end }}
{{- if gt (int .router.minReplicas) (int .router.maxReplicas) }}
{{- fail "router.minReplicas is over router.maxReplicas" }}
{{- end }}
{{- end }}
