{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "linode-migrate.metadata" (list . "" .Release.Namespace) | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "linode-migrate.instance" . | nindent 6 }}
  endpoints: [{port: metrics}]
{{- end }}
