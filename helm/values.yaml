# docs/operators/deployment.md explains these. Every `...Secret` names a Secret that already exists in the namespace.

image:
  repository: rankband
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# With no etcd.endpoints and no cassandra.hosts, one pod runs `rankband up` on a volume.
single:
  storage: 10Gi
  storageClass: "" # the cluster's default
  resources:
    requests: {cpu: 500m, memory: 2Gi}
    limits: {memory: 2Gi}

etcd:
  endpoints: []
  prefix: /rankband/
  loginSecret: "" # username, password
  caSecret: "" # ca.crt; turns TLS on
  clientCertificateSecret: "" # tls.crt, tls.key

cassandra:
  hosts: []
  keyspace: rankband
  replication: 3
  datacenter: ""
  allowPeriodicSync: false # true accepts one replica whose commit log can lose acknowledged writes
  loginSecret: "" # username, password
  caSecret: "" # ca.crt; turns TLS on
  clientCertificateSecret: "" # tls.crt, tls.key
  serverName: ""

auth:
  clusterSecret: rankband-cluster # secret: what a cluster's roles show each other
  # Left out, it is generated for a single pod, and is rankband-tokens for a cluster. It may be "" with jwksUrl.
  # tokenSecret: rankband-tokens # secret: the key of HS256 tokens; second: one more to accept, if any
  jwksUrl: ""
  issuer: ""
  audience: ""

tls:
  # Left out, it is generated for a single pod, and is rankband-tls for a cluster.
  # certificateSecret: rankband-tls # tls.crt, tls.key, ca.crt
  peerName: "" # a name in that certificate; the default is the routers' Service
  mesh: false # true: a service mesh encrypts all traffic, and the certificate is not used

logLevel: info
leaseSeconds: 5
retryWindow: 1h
ipv6: false # true where a pod's address is IPv6

router:
  minReplicas: 2
  maxReplicas: 10
  targetCpuPercent: 60
  connectionAgeSeconds: 300 # how soon connected clients find a new router
  serviceType: ClusterIP
  serviceAnnotations: {}
  resources:
    requests: {cpu: "1", memory: 512Mi}
    limits: {memory: 1Gi}

node:
  replicas: 3
  drainTimeoutSeconds: 300
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 2Gi}
  redis:
    image: redis:7.2
    maxmemoryMi: 1536 # its container gets a third more
    cpu: 500m

coordinator:
  replicas: 2
  recover: false # true only to rebuild a lost shard map
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 1Gi}

ingest:
  replicas: 0
  brokers: []
  topics: []
  group: ""
  configSecret: "" # kafka.properties, and any files that it names, in /etc/rankband/kafka
  resources:
    requests: {cpu: "1", memory: 512Mi}
    limits: {memory: 1Gi}

networkPolicy:
  enabled: true
  # Each is the `from` of an ingress rule. An empty list lets nobody in.
  clients: [{podSelector: {}}] # gRPC and HTTP: any pod of this namespace
  scrapers: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]

monitoring:
  prometheusOperator: false # a PodMonitor and a PrometheusRule
  dashboard: false # a ConfigMap for Grafana's sidecar
  labels: {} # that your Prometheus selects them by

# For every pod.
extraEnv: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
