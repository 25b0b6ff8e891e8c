{{- if not (include "rankband.isCluster" .) }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "rankband.metadata" (list . "single") | nindent 2 }}
spec:
  serviceName: {{ include "rankband.name" . }}
  replicas: 1
  # Otherwise a pod that never became ready, as with a mistyped image, would hold up the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "rankband.selector" (list . "single") | nindent 6 }}
  template: {{- include "rankband.pod" (list . "single") | nindent 4 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.single.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: {requests: {storage: {{ quote .Values.single.storage }}}}
{{- end }}
