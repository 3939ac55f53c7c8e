{{- if .Values.migrator.enabled }}
{{- $rules := include "linode-migrate.rules" . | fromJson }}
{{- $all := concat $rules.inPlace $rules.replaced }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "linode-migrate.metadata" (list . "-migrator" .Release.Namespace) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "linode-migrate.metadata" (list . "-migrator" "") | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
    resourceNames:
      {{- include "linode-migrate.crdNames" $all | indent 6 }}
      - usages.apiextensions.crossplane.io
      - usages.protection.crossplane.io
      - clusterusages.protection.crossplane.io
  {{- with $rules.versioned }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    verbs: [patch]
    resourceNames:
      {{- include "linode-migrate.crdNames" . | indent 6 }}
  {{- end }}
  - apiGroups: [apiextensions.crossplane.io, protection.crossplane.io]
    resources: [usages, clusterusages]
    verbs: [get, list, create, patch, delete]
  - {apiGroups: [apiextensions.crossplane.io], resources: [compositionrevisions], verbs: [get]}
  {{- with .Values.migrator.compositeGroups }}
  - {apiGroups: {{ toJson . }}, resources: ["*"], verbs: [get, patch]}
  {{- end }}
  {{- range $rules.replaced }}
  - {apiGroups: [{{ regexReplaceAll "^[^.]*[.]" .group "" | quote }}], resources: [storeconfigs], verbs: [get]}
  {{- end }}
  {{- include "linode-migrate.allow" (list $all "" (list "get" "list" "patch")) | indent 2 }}
  {{- include "linode-migrate.allow" (list $rules.inPlace "/status" (list "patch")) | indent 2 }}
  {{- include "linode-migrate.allow" (list $rules.successors "" (list "create" "delete")) | indent 2 }}
  {{- if $rules.replaced }}
  - apiGroups: [admissionregistration.k8s.io, constraints.gatekeeper.sh, mutations.gatekeeper.sh]
    resources: ["*"]
    verbs: [list]
  - apiGroups: [kyverno.io, policies.kyverno.io]
    resources: [clusterpolicies, validatingpolicies, mutatingpolicies]
    verbs: [list]
  {{- end }}
---
{{ include "linode-migrate.binding" (list . "-migrator" "" "-migrator") }}
---
{{ include "linode-migrate.compositeAccess" (list . "-migrator") }}
---
{{ include "linode-migrate.eventAccess" (list . "-migrator") }}
{{- end }}
