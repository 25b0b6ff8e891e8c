{{- $labels := merge (include "rankband.labels" (list . "") | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.prometheusOperator }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "rankband.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rankband.selector" (list . "") | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, interval: 15s}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "rankband.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rankband.name" . }}-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml (merge (dict "grafana_dashboard" "1") $labels) | nindent 4 }}
data:
  rankband.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
