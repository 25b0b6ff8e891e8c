{{- if include "rankband.isCluster" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "rankband.metadata" (list . "node") | nindent 2 }}
spec:
  serviceName: {{ include "rankband.name" . }}-node
  replicas: {{ int .Values.node.replicas }}
  # They start together, so that the first is not given the whole cluster. An upgrade still takes one at a time.
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate}
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "rankband.selector" (list . "node") | nindent 6 }}
  template: {{- include "rankband.pod" (list . "node") | nindent 4 }}
{{- end }}
