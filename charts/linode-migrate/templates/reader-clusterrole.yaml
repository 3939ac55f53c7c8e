{{- /* What `status`, `plan` and `diff` read, apart from Secrets. It is bound to nobody. */ -}}
{{- if .Values.readerRole }}
{{- $rules := include "linode-migrate.rules" . | fromJson }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "linode-migrate.metadata" (list . "-reader" "") | nindent 2 }}
rules:
  {{- include "linode-migrate.allow" (list (concat $rules.inPlace $rules.replaced) "" (list "get" "list")) | indent 2 }}
  {{- range $rules.replaced }}
  - {apiGroups: [{{ regexReplaceAll "^[^.]*[.]" .group "" | quote }}], resources: [storeconfigs], verbs: [get]}
  {{- end }}
  - {apiGroups: [""], resources: [events], verbs: [get]}
  - {apiGroups: [apps, batch], resources: [deployments, jobs], verbs: [list]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, clusterroles], verbs: [list]}
  - {apiGroups: [pkg.crossplane.io], resources: [providers, deploymentruntimeconfigs], verbs: [get, list]}
  - apiGroups: [apiextensions.crossplane.io, protection.crossplane.io]
    resources: [compositions, compositionrevisions, usages, clusterusages]
    verbs: [get, list]
  - apiGroups: [admissionregistration.k8s.io, constraints.gatekeeper.sh, mutations.gatekeeper.sh]
    resources: ["*"]
    verbs: [get, list]
  - apiGroups: [kyverno.io, policies.kyverno.io]
    resources: [clusterpolicies, validatingpolicies, mutatingpolicies]
    verbs: [list]
  - apiGroups: [argoproj.io, kustomize.toolkit.fluxcd.io]
    resources: [applications, kustomizations]
    verbs: [get, list]
  {{- with .Values.migrator.compositeGroups }}
  - {apiGroups: {{ toJson . }}, resources: ["*"], verbs: [get]}
  {{- end }}
{{- end }}
