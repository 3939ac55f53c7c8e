{{- /* A role can name an object, and no field of it. This limits what our two accounts may write. */ -}}
{{- $account := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "linode-migrate.name" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "linode-migrate.metadata" (list . "-rights" "") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        operations: [UPDATE]
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [CREATE, UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: is-our-account
      expression: request.userInfo.username in {{ toJson (list $account (printf "%s-migrator" $account)) }}
  variables:
    - {name: sent, expression: dyn(object)}
    - {name: stored, expression: dyn(oldObject)}
    - {name: isServer, expression: {{ printf "request.userInfo.username == %s" (toJson $account) | toJson }}}
  validations:
    - expression: >-
        !request.kind.kind.endsWith('WebhookConfiguration')
        || (variables.sent.metadata.?labels == variables.stored.metadata.?labels
          && size(variables.sent.?webhooks.orValue([])) == size(variables.stored.webhooks)
          && variables.sent.webhooks.all(sent, variables.stored.webhooks.exists(stored, sent.name == stored.name
          {{- range list "rules" "matchConditions" "matchPolicy" "namespaceSelector" "objectSelector" "failurePolicy" "timeoutSeconds" "clientConfig.?service" "clientConfig.?url" }}
            && sent.?{{ . }} == stored.?{{ . }}
          {{- end }})))
      reason: Forbidden
      message: The server may change only the caBundle of its webhooks.
    - expression: >-
        request.kind.kind != 'CustomResourceDefinition'
        || ['service', 'url'].all(key, variables.sent.spec.?conversion.?webhook.?clientConfig[?key]
          == (oldObject == null ? optional.none() : variables.stored.spec.?conversion.?webhook.?clientConfig[?key]))
      reason: Forbidden
      message: The server may not choose a CRD's conversion webhook.
    # Kubernetes would fill a Secret of the token type with the token of any account in the namespace.
    - expression: request.kind.kind != 'Secret' || !variables.isServer || variables.sent.type == 'Opaque'
      reason: Forbidden
      message: The server may write only its own certificates.
    - expression: >-
        request.kind.kind != 'Secret' || variables.isServer
        || (variables.sent.type == 'connection.crossplane.io/v1alpha1' && variables.sent.?data == variables.stored.?data)
      reason: Forbidden
      message: The Job may change only who owns a connection Secret.
---
{{ include "linode-migrate.policyBinding" (list . "-rights") }}
