{{- $metadata := merge (include "rankband.metadata" (list . "") | fromYaml) (dict "labels" .Values.monitoring.labels) }}
{{- if .Values.monitoring.prometheusOperator }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "rankband.selector" (list . "") | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, interval: 15s}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
{{- $own := dict "name" (print $metadata.name "-dashboard") "labels" (dict "grafana_dashboard" "1") }}
metadata: {{- toYaml (merge $own $metadata) | nindent 2 }}
data:
  rankband.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
