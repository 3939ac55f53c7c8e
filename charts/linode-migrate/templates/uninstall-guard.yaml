{{- /*
Helm deletes a hook's earlier object before it does anything else. While the window is open, the server keeps
a ConfigMap of the hook's name, and the policy refuses that deletion. So the release stays as it was, and no Pod has to run.
*/ -}}
{{- $window := printf "%s-window" (include "linode-migrate.name" .) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "linode-migrate.metadata" (list . "-window" .Release.Namespace) | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "linode-migrate.metadata" (list . "-uninstall" "") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps, namespaces], operations: [DELETE]}
  # By the object's own name, as a deletion of a collection has none in its request.
  matchConditions:
    - name: is-ours
      expression: request.kind.kind == 'Namespace' || dyn(oldObject).metadata.name == {{ toJson $window }}
  variables:
    - name: open
      expression: dyn(oldObject).?data.?open.orValue('')
  validations:
    - expression: request.kind.kind != 'Namespace'
      reason: Forbidden
      message: >-
        The migration is not finished, and its server runs in this namespace. Without it, stored values and databases can be lost.
        First run `linode-migrate finish`, and uninstall the chart.
    - expression: variables.open == ''
      reason: Forbidden
      messageExpression: >-
        'The migration is not finished: ' + string(variables.open) + '. Without this chart, stored values and databases can be lost. '
        + 'First run `linode-migrate finish`. To uninstall all the same, pass --no-hooks.'
---
{{ include "linode-migrate.policyBinding" (list . "-uninstall") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "linode-migrate.metadata" (list . "-window" .Release.Namespace) | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $window }}], verbs: [get, create, patch]}
---
{{ include "linode-migrate.binding" (list . "-window" .Release.Namespace "") }}
