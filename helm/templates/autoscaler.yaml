{{- if include "rankband.isCluster" . }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "rankband.metadata" (list . "router") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "rankband.name" . }}-router}
  minReplicas: {{ int .Values.router.minReplicas }}
  maxReplicas: {{ int .Values.router.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int .Values.router.targetCpuPercent }}}
{{- end }}
