{{- $cluster := not (empty (include "rankband.isCluster" .)) }}
{{- range $headless := $cluster | ternary (list false true) (list false) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "rankband.metadata" (list $ ($headless | ternary "router" "")) | nindent 2 }}
  {{- if and (not $headless) $.Values.router.serviceAnnotations }}
  annotations: {{- toYaml $.Values.router.serviceAnnotations | nindent 4 }}
  {{- end }}
spec:
  {{- if $headless }}
  # For clients that balance calls themselves: its name gives the address of every ready router.
  clusterIP: None
  {{- else }}
  type: {{ $.Values.router.serviceType }}
  {{- end }}
  selector: {{- include "rankband.selector" (list $ (include "rankband.front" $)) | nindent 4 }}
  ports:
    - {name: grpc, port: 7420, targetPort: grpc, appProtocol: {{ $.Values.tls.mesh | ternary "grpc" "tls" }}}
    - {name: http, port: 7421, targetPort: http, appProtocol: {{ $.Values.tls.mesh | ternary "http" "https" }}}
{{- end }}
{{- /* Roles find each other in the shard map. But a StatefulSet needs a Service, and a mesh knows ports by them. */}}
{{- range $role := $cluster | ternary (list "node" "coordinator") list }}
---
apiVersion: v1
kind: Service
metadata: {{- include "rankband.metadata" (list $ $role) | nindent 2 }}
spec:
  clusterIP: None
  # A node that drains is not ready, and is still called.
  publishNotReadyAddresses: true
  selector: {{- include "rankband.selector" (list $ $role) | nindent 4 }}
  ports:
    - {name: peer, port: 7422, targetPort: peer, appProtocol: tcp}
{{- end }}
