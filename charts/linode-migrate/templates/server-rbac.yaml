{{- $rules := include "linode-migrate.rules" . | fromJson -}}
{{- $name := include "linode-migrate.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "linode-migrate.metadata" (list . "" .Release.Namespace) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "linode-migrate.metadata" (list . "" "") | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, patch]
    resourceNames:
      {{- include "linode-migrate.crdNames" (concat $rules.inPlace $rules.replaced) | indent 6 }}
  {{- if and .Values.standIns $rules.replaced }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create]
    resourceNames:
      {{- include "linode-migrate.crdNames" $rules.replaced | indent 6 }}
  {{- end }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, patch]
  {{- include "linode-migrate.allow" (list (concat $rules.inPlace $rules.replaced) "" (list "get" "list" "watch" "patch")) | indent 2 }}
  {{- include "linode-migrate.allow" (list (concat $rules.inPlace $rules.replaced) "/status" (list "patch")) | indent 2 }}
  {{- include "linode-migrate.allow" (list $rules.successors "" (list "create")) | indent 2 }}
---
{{ include "linode-migrate.binding" (list . "" "" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "linode-migrate.metadata" (list . "" .Release.Namespace) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "linode-migrate.tlsSecret" . | quote }}]
    verbs: [get, list, watch{{ if eq .Values.certificates.mode "selfManaged" }}, patch, create{{ end }}]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, patch, update, create]
  # It owns a Lease or a Secret that the server had to create.
  - {apiGroups: [""], resources: [services], resourceNames: [{{ $name }}], verbs: [get]}
---
{{ include "linode-migrate.binding" (list . "" .Release.Namespace "") }}
---
{{ include "linode-migrate.compositeAccess" (list . "") }}
---
{{ include "linode-migrate.eventAccess" (list . "") }}
