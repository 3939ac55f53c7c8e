{{- if .Values.monitoring.alerts }}
{{- $own := printf "namespace=%q,job=%q" .Release.Namespace (include "linode-migrate.name" .) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "linode-migrate.metadata" (list . "" .Release.Namespace) | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    - name: linode-migrate
      rules:
        - alert: LinodeMigrateDown
          expr: 'absent(linode_migrate_leader{ {{- $own -}} } == 1)'
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica leads, so aliases are not forwarded and the affected CRDs may not be writable.
        - alert: LinodeMigrateCertificateExpiring
          expr: 'min(linode_migrate_certificate_expiry_timestamp_seconds{ {{- $own -}} }) - time() < 3 * 86400'
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The webhook's certificate or CA expires within three days.
        - alert: LinodeMigrateObjectsLeft
          expr: 'max by (resource) (linode_migrate_objects_left{ {{- $own -}} }) > 0'
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: Objects are still not migrated. Run linode-migrate plan.
{{- end }}
