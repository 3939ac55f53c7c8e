{{- /* A policy runs inside the API server, so it holds while every Pod of ours is down. */ -}}
{{- $rules := include "linode-migrate.rules" . | fromJson -}}
{{- if and (include "linode-migrate.isOn" .Values.deletionProtection) $rules.replaced }}
{{- $noun := (first $rules.replaced).noun | default "live resource" | toJson }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "linode-migrate.metadata" (list . "-deletion" "") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      {{- range concat $rules.replaced $rules.successors }}
      - {apiGroups: [{{ .group | quote }}], apiVersions: ["*"], resources: [{{ .plural | quote }}], operations: [DELETE]}
      {{- end }}
  variables:
    - name: annotations
      expression: dyn(oldObject).metadata.?annotations.orValue({})
    - name: id
      expression: variables.annotations[?'crossplane.io/external-name'].orValue('')
    - name: policies
      expression: dyn(oldObject).?spec.?managementPolicies.orValue(['*'])
    - name: manages
      expression: >-
        (variables.id != '' || 'crossplane.io/external-create-pending' in variables.annotations)
        && variables.policies != ['Observe']
        && !variables.annotations[?'linode-migrate/handover'].orValue('').matches('"phase":"(forwarding|released)"')
    # An undo retires its successor before it deletes it.
    - name: succeeds
      expression: >-
        'linode-migrate/predecessor' in variables.annotations
        && !(variables.annotations['linode-migrate/predecessor'].contains('"retired":true') && variables.policies == ['Observe'])
    - name: isOld
      expression: >-
        {{ $old := list }}{{ range $rules.replaced }}{{ $old = append $old (printf "%s.%s" .plural .group) }}{{ end -}}
        request.resource.resource + '.' + request.resource.group in {{ toJson $old }}
    - name: isComposed
      expression: >-
        size(dyn(oldObject).metadata.?ownerReferences.orValue([])) > 0
        && ('crossplane.io/composition-resource-name' in variables.annotations
          || 'crossplane.io/composite' in dyn(oldObject).metadata.?labels.orValue({}))
    - name: byCrossplane
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:')
        && request.userInfo.username.endsWith({{ printf ":%s" (.Values.crossplaneServiceAccount | default "crossplane") | toJson }})
    # The garbage collector's user differs between distributions. Unlike delivery tools, it names the UID.
    - name: goesWithComposite
      expression: variables.isComposed && (dyn(request).?options.?preconditions.?uid.hasValue() || variables.byCrossplane)
    - name: isAllowed
      expression: >-
        variables.annotations[?'linode-migrate/allow-deletion'].orValue('') == 'true'
        || dyn(oldObject).metadata.?deletionTimestamp.hasValue()
    - name: deletes
      expression: >-
        'Delete' in variables.policies
        || ('*' in variables.policies && dyn(oldObject).spec.?deletionPolicy.orValue('Delete') != 'Orphan')
  validations:
    # A composite deletes what has left its Composition before it creates what has come, so this stops both.
    - expression: >-
        !(variables.isComposed && variables.byCrossplane
          && variables.annotations[?'linode-migrate/handover'].orValue('').contains('"phase":"forwarding"'))
        || variables.isAllowed
      reason: Forbidden
      messageExpression: >-
        'The logical name of ' + request.kind.kind + ' "' + string(dyn(oldObject).metadata.name) + '" has left its Composition. '
        + 'Its ' + {{ $noun }} + ' is managed by the new kind, and would stay behind. Switch the kind first, under the same logical name.'
    - expression: >-
        !(variables.isOld ? variables.manages : variables.succeeds) || variables.isAllowed || variables.goesWithComposite
      reason: Forbidden
      message: This object is protected during the migration. To delete it, first annotate it linode-migrate/allow-deletion=true.
      messageExpression: >-
        request.kind.kind + ' "' + string(dyn(oldObject).metadata.name) + '" is protected during the migration: deleting it would '
        + (variables.deletes ? 'delete the ' : 'leave unmanaged the ') + {{ $noun }}
        + (variables.id == '' ? '' : ' with the ID ' + string(variables.id))
        + (dyn(oldObject).spec.?writeConnectionSecretToRef.hasValue() ? ', and delete its connection Secret' : '')
        + '. If you mean that, first run `kubectl annotate ' + request.resource.resource + '.' + request.resource.group + ' '
        + string(dyn(oldObject).metadata.name) + ' linode-migrate/allow-deletion=true`.'
---
{{ include "linode-migrate.policyBinding" (list . "-deletion") }}
{{- end }}
