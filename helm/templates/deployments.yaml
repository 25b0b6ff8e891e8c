{{- if include "rankband.isCluster" . }}
{{- range $role := list "router" "coordinator" "ingest" }}
{{- if or (ne $role "ingest") $.Values.ingest.replicas }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rankband.metadata" (list $ $role) | nindent 2 }}
spec:
  {{- /* The autoscaler owns the routers' count, which an upgrade must not reset. */}}
  {{- if ne $role "router" }}
  replicas: {{ int (get $.Values $role).replicas }}
  {{- end }}
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "rankband.selector" (list $ $role) | nindent 6 }}
  template: {{- include "rankband.pod" (list $ $role) | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
