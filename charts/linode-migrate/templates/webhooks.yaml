{{- /* No caBundle is rendered: the server writes it, so a diff against the chart shows no drift. */ -}}
{{- $rules := include "linode-migrate.rules" . | fromJson -}}
{{- $mutating := $rules.mutating }}
{{- if and $rules.successors (include "linode-migrate.isOn" .Values.helmAdoption) }}
{{- $mutating = append $mutating (include "linode-migrate.releaseWebhook" . | fromYaml) }}
{{- end }}
{{- range list (list "Mutating" "/mutate" $mutating) (list "Validating" "/validate" $rules.validating) }}
{{- $path := index . 1 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ index . 0 }}WebhookConfiguration
metadata:
  {{- include "linode-migrate.metadata" (list $ "" "") | nindent 2 }}
webhooks:
  {{- range index . 2 }}
  {{- if and (hasPrefix "providers.crossplane." .name) (eq (toString $.Values.providerGate) "refuse") }}
  {{- $_ := set . "failurePolicy" "Fail" }}
  {{- end }}
  - {{ merge . (dict "sideEffects" "None") | toYaml | indent 4 | trim }}
    admissionReviewVersions: [v1]
    timeoutSeconds: {{ $.Values.timeoutSeconds }}
    clientConfig:
      service:
        name: {{ include "linode-migrate.name" $ }}
        namespace: {{ $.Release.Namespace | quote }}
        port: 9443
        path: {{ $path }}
  {{- end }}
{{- end }}
