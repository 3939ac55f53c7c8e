{{- if eq .Values.certificates.mode "certManager" }}
{{- $name := include "linode-migrate.name" . }}
{{- if not .Values.certificates.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "linode-migrate.metadata" (list . "-self-signed" .Release.Namespace) | nindent 2 }}
spec:
  selfSigned: {}
---
# A long-lived CA, so that renewing the served certificate leaves the caBundle as it is.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "linode-migrate.metadata" (list . "-ca" .Release.Namespace) | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 43800h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "linode-migrate.metadata" (list . "-ca" .Release.Namespace) | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "linode-migrate.metadata" (list . "" .Release.Namespace) | nindent 2 }}
spec:
  secretName: {{ include "linode-migrate.tlsSecret" . }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA}
  issuerRef: {{ .Values.certificates.issuerRef | default (dict "name" (printf "%s-ca" $name)) | toJson }}
{{- end }}
