{{- if .Values.networkPolicy.enabled }}
{{- /* In a rule, an empty `from` means everyone. So an empty list gets no rule. */}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "rankband.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "rankband.selector" (list . "") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7422}]
      from:
        - podSelector:
            matchLabels: {{- include "rankband.selector" (list . "") | nindent 14 }}
    {{- with .Values.networkPolicy.clients }}
    - ports: [{port: 7420}, {port: 7421}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - ports: [{port: 7424}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
