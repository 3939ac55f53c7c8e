{{- /* No caBundle is rendered: the server writes it, so a diff against the chart shows no drift. */ -}}
{{- $rules := include "linode-migrate.rules" . | fromJson -}}
{{- $validating := $rules.validating }}
{{- if and $rules.successors (include "linode-migrate.isOn" .Values.helmAdoption) }}
{{- $validating = append $validating (include "linode-migrate.releaseWebhook" . | fromYaml) }}
{{- end }}
{{- range list (list "Mutating" "/mutate" $rules.mutating) (list "Validating" "/validate" $validating) }}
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
  - {{ merge . (dict "sideEffects" "None" "timeoutSeconds" (int $.Values.timeoutSeconds)) | toYaml | indent 4 | trim }}
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: {{ include "linode-migrate.name" $ }}
        namespace: {{ $.Release.Namespace | quote }}
        port: 9443
        path: {{ $path }}
  {{- end }}
{{- end }}
