{{- /* The server fills these in. The chart makes them, so that uninstalling removes them. Where the Lease is left out, as by Argo CD 3, the server creates it. */ -}}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "linode-migrate.metadata" (list . "" .Release.Namespace) | nindent 2 }}
{{- if eq .Values.certificates.mode "selfManaged" }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "linode-migrate.metadata" (list . "-tls" .Release.Namespace) | nindent 2 }}
type: Opaque
{{- end }}
