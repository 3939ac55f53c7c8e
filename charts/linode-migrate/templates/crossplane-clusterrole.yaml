{{- $rules := include "linode-migrate.rules" . | fromJson -}}
{{- if and .Values.aggregateToCrossplane $rules.replaced }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "linode-migrate.metadata" (list . "-aliases" "") | nindent 2 }}
    rbac.crossplane.io/aggregate-to-crossplane: "true"
rules:
  {{- include "linode-migrate.allow" (list $rules.replaced "" (list "get" "list" "watch" "create" "update" "patch" "delete")) | indent 2 }}
{{- end }}
