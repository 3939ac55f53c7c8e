{{- /* The Job deletes these bindings when it has its report, and each run gets them anew. */ -}}
{{- if and .Values.migrator.enabled (not (include "linode-migrate.succeededJob" . | fromJson)) }}
{{- range include "linode-migrate.secretScopes" . | fromJsonArray }}
{{- $args := list $ "-migrator-secrets" . "-migrator" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "linode-migrate.metadata" $args | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, patch]}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [{{ lower $kind }}bindings]
    resourceNames: [{{ include "linode-migrate.name" $ }}-migrator-secrets]
    verbs: [delete]
---
{{- $binding := include "linode-migrate.binding" $args | fromYaml }}
{{- if eq $.Values.migrator.hook "argocd" }}
{{- /* Argo CD would put a plain object back at once. */}}
{{- $hook := dict "argocd.argoproj.io/hook" "PostSync" "argocd.argoproj.io/sync-wave" "-1" "argocd.argoproj.io/hook-delete-policy" "BeforeHookCreation" }}
{{- $_ := set $binding.metadata "annotations" $hook }}
{{- end }}
{{ toYaml $binding }}
{{- end }}
{{- end }}
