{{/* The pod of any role. Takes the root context and the role. */}}
{{- define "rankband.pod" -}}
{{- $root := first . }}{{ $role := last . }}{{ $v := $root.Values }}
{{- $mounted := include "rankband.mounted" . | fromYaml -}}
metadata:
  labels: {{- include "rankband.labels" . | nindent 4 }}
  {{- with $v.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  automountServiceAccountToken: false
  # A Service named rankband-http would otherwise set RANKBAND_HTTP_PORT to a URL.
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ add 30 (eq $role "node" | ternary $v.node.drainTimeoutSeconds 0) }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    {{- if eq $role "single" }}
    fsGroupChangePolicy: OnRootMismatch
    {{- end }}
    seccompProfile: {type: RuntimeDefault}
  {{- with $v.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- with $v.nodeSelector }}
  nodeSelector: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $v.tolerations }}
  tolerations: {{- toYaml . | nindent 4 }}
  {{- end }}
  topologySpreadConstraints:
    {{- range list "topology.kubernetes.io/zone" "kubernetes.io/hostname" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "rankband.selector" $ | nindent 10 }}
    {{- end }}
  {{- if eq $role "node" }}
  initContainers: {{- include "rankband.redis" $v | nindent 4 }}
  {{- end }}
  containers:
    - name: {{ $role }}
      image: {{ printf "%s:%s" $v.image.repository ($v.image.tag | default $root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $v.image.pullPolicy }}
      {{- if eq $role "single" }}
      command: [rankband, up, --data, /var/lib/rankband/data, --host, {{ $v.ipv6 | ternary "[::]" "0.0.0.0" | quote }}]
      {{- else }}
      command: [rankband, serve, {{ $role }}]
      {{- end }}
      env: {{- include "rankband.env" . | nindent 8 }}
      ports:
        {{- if has $role (list "router" "single") }}
        - {name: grpc, containerPort: 7420}
        - {name: http, containerPort: 7421}
        {{- else if ne $role "ingest" }}
        - {name: peer, containerPort: 7422}
        {{- end }}
        {{- if ne $role "single" }}
        - {name: health, containerPort: 7423}
        {{- end }}
        - {name: metrics, containerPort: 7424}
      readinessProbe:
        {{- if eq $role "single" }}
        # No other pod could take its calls, so it is sent them even while a part of it recovers.
        tcpSocket: {port: grpc}
        {{- else }}
        grpc: {port: 7423}
        {{- end }}
        periodSeconds: 2
        timeoutSeconds: 5
      # Not health, which fails while etcd or a peer is away: a restart would only lose what is in memory.
      startupProbe:
        httpGet: {path: /live, port: metrics}
        periodSeconds: 2
        timeoutSeconds: 5
        failureThreshold: 150
      livenessProbe:
        httpGet: {path: /live, port: metrics}
        periodSeconds: 10
        timeoutSeconds: 10
        failureThreshold: 6
      {{- if eq $role "router" }}
      # It serves on until the Services have stopped sending it new connections.
      lifecycle:
        preStop:
          exec: {command: [sleep, "5"]}
      {{- end }}
      resources: {{- toYaml (get $v $role).resources | nindent 8 }}
      securityContext: {{- include "rankband.confined" . | nindent 8 }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if eq $role "node" }}
        - {name: redis, mountPath: /run/redis}
        {{- else if eq $role "single" }}
        - {name: data, mountPath: /var/lib/rankband}
        {{- end }}
        {{- range $name, $_ := $mounted }}
        - {name: {{ $name }}, mountPath: /etc/rankband/{{ $name }}, readOnly: true}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {sizeLimit: 64Mi}}
    {{- if eq $role "node" }}
    - {name: redis, emptyDir: {sizeLimit: 1Mi}}
    {{- end }}
    {{- range $name, $source := $mounted }}
    - name: {{ $name }}
      secret:
        secretName: {{ quote $source.secret }}
        defaultMode: 288 # 0440
        {{- with $source.keys }}
        items:
          {{- range . }}
          - {key: {{ . }}, path: {{ . }}}
          {{- end }}
        {{- end }}
    {{- end }}
{{- end -}}

{{/* A sidecar: Kubernetes starts it before the node, and stops it only once the node has drained and ended. */}}
{{- define "rankband.redis" -}}
{{- $redis := .node.redis }}{{ $memory := printf "%dMi" (div (mul 4 $redis.maxmemoryMi) 3) -}}
- name: redis
  restartPolicy: Always
  image: {{ quote $redis.image }}
  command:
    - redis-server
    - --port
    - "0"
    - --unixsocket
    - /run/redis/redis.sock
    - --dir
    - /run/redis
    - --save
    - ""
    - --maxmemory
    - {{ int $redis.maxmemoryMi }}mb
    - --maxmemory-policy
    - noeviction
    - --zset-max-listpack-value
    - "256"
  startupProbe:
    exec: {command: [redis-cli, -s, /run/redis/redis.sock, ping]}
    periodSeconds: 1
    failureThreshold: 60
  livenessProbe:
    exec: {command: [redis-cli, -s, /run/redis/redis.sock, ping]}
    timeoutSeconds: 10
    failureThreshold: 6
  resources:
    requests: {cpu: {{ quote $redis.cpu }}, memory: {{ $memory }}}
    limits: {memory: {{ $memory }}}
  securityContext: {{- include "rankband.confined" . | nindent 4 }}
  volumeMounts:
    - {name: redis, mountPath: /run/redis}
{{- end -}}

{{- define "rankband.confined" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}
