{{- if include "rankband.isCluster" . }}
{{- range $role := list "router" "node" "coordinator" "ingest" }}
{{- if or (ne $role "ingest") $.Values.ingest.replicas }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "rankband.metadata" (list $ $role) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "rankband.selector" (list $ $role) | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
