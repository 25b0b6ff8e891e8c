{{/* What a role is told. Each is given only the secrets that it uses. Takes the root context and the role. */}}
{{- define "rankband.env" -}}
{{- $root := first . }}{{ $role := last . }}{{ $v := $root.Values }}
{{- $any := $v.ipv6 | ternary "[::]" "0.0.0.0" }}
{{- $own := $v.ipv6 | ternary "[$(POD_IP)]" "$(POD_IP)" }}
{{- $set := dict
  "LOG_LEVEL" $v.logLevel
  "LOG_FORMAT" "json"
  "LEASE" (int $v.leaseSeconds)
  "RETRY_WINDOW" $v.retryWindow
  "METRICS_LISTEN" (printf "%s:7424" $any) }}
{{- $secrets := dict }}

{{- if ne $role "single" }}
{{- $set = merge $set (dict
  "ETCD" (join "," $v.etcd.endpoints)
  "ETCD_PREFIX" $v.etcd.prefix
  "STORE" (include "rankband.store" $v.cassandra)) }}
{{- $secrets = dict "CLUSTER_SECRET" (list $v.auth.clusterSecret "secret") }}
{{- with $v.etcd.caSecret }}{{ $set = merge $set (dict "ETCD_CA_FILE" "/etc/rankband/etcd-ca/ca.crt") }}{{ end }}
{{- with $v.etcd.clientCertificateSecret }}
  {{- $set = merge $set (dict "ETCD_CERT_FILE" "/etc/rankband/etcd/tls.crt" "ETCD_KEY_FILE" "/etc/rankband/etcd/tls.key") }}
{{- end }}
{{- range $prefix, $secret := dict "ETCD" $v.etcd.loginSecret "STORE" $v.cassandra.loginSecret }}
  {{- with $secret }}
    {{- $secrets = merge $secrets (dict (print $prefix "_USER") (list . "username") (print $prefix "_PASSWORD") (list . "password")) }}
  {{- end }}
{{- end }}
{{- end }}

{{- if $v.tls.mesh }}
  {{- $set = merge $set (dict "TLS_PROXY" "true") }}
{{- else }}
  {{- if ne $role "single" }}
    {{- $set = merge $set (dict "PEER_CA_FILE" "/etc/rankband/tls/ca.crt" "PEER_NAME" ($v.tls.peerName | default (include "rankband.name" $root))) }}
  {{- end }}
  {{- if ne $role "ingest" }}
    {{- $set = merge $set (dict "TLS_CERT_FILE" "/etc/rankband/tls/tls.crt" "TLS_KEY_FILE" "/etc/rankband/tls/tls.key") }}
  {{- end }}
{{- end }}
{{- if has $role (list "router" "coordinator" "single") }}
  {{- $set = merge $set (dict "JWKS_URL" $v.auth.jwksUrl "AUTH_ISSUER" $v.auth.issuer "AUTH_AUDIENCE" $v.auth.audience) }}
  {{- with (include "rankband.secrets" $root | fromYaml).tokens }}
    {{- $secrets = merge $secrets (dict "AUTH_SECRET" (list . "secret") "AUTH_SECOND_SECRET" (list . "second")) }}
  {{- end }}
{{- end }}

{{- $health := printf "%s:7423" $any }}
{{- $peer := dict "LISTEN" (printf "%s:7422" $any) "ADVERTISE" $own "HEALTH_LISTEN" $health }}
{{- $set = merge $set (get (dict
  "single" dict
  "router" (dict
    "LISTEN" (printf "%s:7420" $any) "HTTP_HOST" $any "HTTP_PORT" "7421" "HEALTH_LISTEN" $health
    "CONNECTION_AGE" (printf "%ds" (int $v.router.connectionAgeSeconds)))
  "node" (merge (dict
    "REDIS" "unix:///run/redis/redis.sock"
    "DRAIN_TIMEOUT" (printf "%ds" (int $v.node.drainTimeoutSeconds))) $peer)
  "coordinator" (merge (dict "EXPECT_NODES" (int $v.node.replicas) "RECOVER" $v.coordinator.recover) $peer)
  "ingest" (dict
    "LISTEN" $health
    "KAFKA" (join "," $v.ingest.brokers) "KAFKA_TOPICS" (join "," $v.ingest.topics) "KAFKA_GROUP" $v.ingest.group
    "KAFKA_CONFIG" (and $v.ingest.configSecret "/etc/rankband/kafka/kafka.properties"))
  ) $role) -}}

- name: RANKBAND_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
- name: POD_IP
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
{{- range $name, $value := $set }}
{{- with $value }}
- name: RANKBAND_{{ $name }}
  value: {{ toString . | toJson }}
{{- end }}
{{- end }}
{{- range $name, $source := $secrets }}
- name: RANKBAND_{{ $name }}
  valueFrom: {secretKeyRef: {name: {{ first $source | quote }}, key: {{ last $source }}{{ if eq (last $source) "second" }}, optional: true{{ end }}}}
{{- end }}
{{- with $v.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "rankband.store" -}}
cassandra://{{ join "," .hosts }}/{{ .keyspace }}?replication={{ int .replication }}
{{- with .datacenter }}&datacenter={{ urlquery . }}{{ end }}
{{- if .allowPeriodicSync }}&allow_periodic_sync=true{{ end }}
{{- with .serverName }}&server_name={{ urlquery . }}{{ end }}
{{- if .caSecret }}&ca_file=/etc/rankband/cassandra-ca/ca.crt{{ end }}
{{- if .clientCertificateSecret }}&cert_file=/etc/rankband/cassandra/tls.crt&key_file=/etc/rankband/cassandra/tls.key{{ end }}
{{- end -}}

{{/* The Secrets that a role mounts, by their folders in /etc/rankband. With no keys listed, it gets them all. */}}
{{- define "rankband.mounted" -}}
{{- $v := (first .).Values }}{{ $ingest := eq (last .) "ingest" }}
{{- $single := eq (last .) "single" }}
{{- with (include "rankband.secrets" (first .) | fromYaml).tls }}
tls: {secret: {{ quote . }}, keys: [{{ if not $single }}ca.crt, {{ end }}{{ if not $ingest }}tls.crt, tls.key{{ end }}]}
{{- end }}
{{- range $name, $service := $single | ternary dict (dict "etcd" $v.etcd "cassandra" $v.cassandra) }}
{{- with $service.caSecret }}
{{ $name }}-ca: {secret: {{ quote . }}, keys: [ca.crt]}
{{- end }}
{{- with $service.clientCertificateSecret }}
{{ $name }}: {secret: {{ quote . }}, keys: [tls.crt, tls.key]}
{{- end }}
{{- end }}
{{- if and $ingest $v.ingest.configSecret }}
kafka: {secret: {{ quote $v.ingest.configSecret }}}
{{- end }}
{{- end -}}
