{{- /* A command reads the server's arguments, and refuses if its own pack is another. */ -}}
{{- if .Values.migrator.enabled }}
{{- $args := list . "-migrator-pack" .Release.Namespace "-migrator" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "linode-migrate.metadata" $args | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
---
{{ include "linode-migrate.binding" $args }}
{{- end }}
