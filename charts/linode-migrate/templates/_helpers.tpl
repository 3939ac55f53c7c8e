{{/* Short enough to leave room for the Job's suffix. */}}
{{- define "linode-migrate.name" -}}
{{- ternary .Release.Name (printf "%s-linode-migrate" .Release.Name) (contains "linode-migrate" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "linode-migrate.instance" -}}
app.kubernetes.io/name: linode-migrate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "linode-migrate.labels" -}}
{{ include "linode-migrate.instance" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "linode-migrate.serverSelector" -}}
{{ include "linode-migrate.instance" . }}
app.kubernetes.io/component: server
{{- end }}

{{/* The metadata of most objects. Takes the root, a name suffix, and a namespace or "". */}}
{{- define "linode-migrate.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "linode-migrate.name" $root }}{{ index . 1 }}
{{- with index . 2 }}
namespace: {{ . | quote }}
{{- end }}
labels:
  {{- include "linode-migrate.labels" $root | nindent 2 }}
{{- end }}

{{- define "linode-migrate.tlsSecret" -}}
{{- if eq .Values.certificates.mode "secret" -}}
{{ required "certificates.mode=secret needs certificates.secretName" .Values.certificates.secretName }}
{{- else -}}
{{ include "linode-migrate.name" . }}-{{ ternary "issued" "tls" (eq .Values.certificates.mode "certManager") }}
{{- end -}}
{{- end }}

{{/* What `linode-migrate rules chart` makes of the rule pack, as JSON. */}}
{{- define "linode-migrate.rules" -}}
{{- $text := .Values.pack | default (.Files.Get "generated/provider-linode-v4.json") -}}
{{- if not (has (toString (fromJson $text).formatVersion) (list "1" "2")) -}}
{{- fail "pack must be the output of `linode-migrate rules chart --pack FILE`, of this release" -}}
{{- end -}}
{{ $text }}
{{- end }}

{{/* One container argument. Kubernetes would expand $(NAME) in a user's text. */}}
{{- define "linode-migrate.arg" -}}
- {{ printf "--%s=%v" (index . 0) (index . 1) | replace "$" "$$" | quote }}
{{- end }}

{{/* Fails on a name that the pack lacks, since the server would not start. Takes the names, what they are, and one name. */}}
{{- define "linode-migrate.known" -}}
{{- if and (kindIs "slice" (index . 0)) (not (has (index . 2) (index . 0))) -}}
{{- fail (printf "there is no %s %q; choose from: %s" (index . 1) (index . 2) (join ", " (index . 0))) -}}
{{- end -}}
{{- end }}

{{- define "linode-migrate.packArgs" -}}
{{- $names := (include "linode-migrate.rules" . | fromJson).names | default dict }}
{{- with (include "linode-migrate.rules" . | fromJson).pack }}
{{ include "linode-migrate.arg" (list "pack-text" .) }}
{{- end }}
{{- range (include "linode-migrate.rules" . | fromJson).packPieces }}
{{ include "linode-migrate.arg" (list "pack-piece" .) }}
{{- end }}
{{- range $table, $entries := .Values.tables }}
{{- range $from, $to := $entries }}
{{- include "linode-migrate.known" (list $names.tables "table" $table) }}
{{ include "linode-migrate.arg" (list "map" (printf "%s:%s=%s" $table $from $to)) }}
{{- end }}
{{- end }}
{{- range $decision, $objects := .Values.accept }}
{{- range $objects }}
{{- include "linode-migrate.known" (list $names.decisions "decision" $decision) }}
{{- if ne . "*" }}{{ include "linode-migrate.known" (list $names.kinds "kind" (splitList "/" . | first)) }}{{ end }}
{{ include "linode-migrate.arg" (list "decision" (printf "%s:%s" $decision .)) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "linode-migrate.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "linode-migrate.pod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
enableServiceLinks: false
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with index $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the root and the component. */}}
{{- define "linode-migrate.podMetadata" -}}
{{- $root := index . 0 -}}
labels:
  {{- $own := set (include "linode-migrate.labels" $root | fromYaml) "app.kubernetes.io/component" (index . 1) }}
  {{- merge $own $root.Values.podLabels | toYaml | nindent 2 }}
{{- with $root.Values.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* RBAC rules. Takes resources from the generated rules, a subresource suffix, and verbs. */}}
{{- define "linode-migrate.allow" -}}
{{- range index . 0 }}
- {apiGroups: [{{ .group | quote }}], resources: [{{ printf "%s%s" .plural (index $ 1) | quote }}], verbs: {{ toJson (index $ 2) }}}
{{- end }}
{{- end }}

{{- define "linode-migrate.crdNames" -}}
{{- range . }}
- {{ printf "%s.%s" .plural .group | quote }}
{{- end }}
{{- end }}

{{/* Binds a role to a ServiceAccount. Takes the root, the role's suffix, its namespace or "", and the account's suffix. */}}
{{- define "linode-migrate.binding" -}}
{{- $root := index . 0 -}}
{{- $kind := ternary "ClusterRole" "Role" (empty (index . 2)) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "linode-migrate.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "linode-migrate.name" $root }}{{ index . 1 }}
subjects:
  - kind: ServiceAccount
    name: {{ include "linode-migrate.name" $root }}{{ index . 3 }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}

{{/* Events about cluster-scoped objects live in the default namespace. Takes the root and the account's suffix. */}}
{{- define "linode-migrate.eventAccess" -}}
{{- $args := list (index . 0) (printf "%s-events" (index . 1)) "default" (index . 1) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "linode-migrate.metadata" $args | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [events], verbs: [get, create]}
---
{{ include "linode-migrate.binding" $args }}
{{- end }}

{{/* "true" unless the value is false. `helm upgrade --reuse-values` gives a new value no default. */}}
{{- define "linode-migrate.isOn" -}}
{{- if ne (toString .) "false" }}true{{ end -}}
{{- end }}

{{/* Puts an admission policy into force. Takes the root and the policy's suffix. */}}
{{- define "linode-migrate.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "linode-migrate.metadata" (append . "") | nindent 2 }}
spec:
  policyName: {{ include "linode-migrate.name" (index . 0) }}{{ index . 1 }}
  validationActions: [Deny]
{{- end }}

{{/* Sees the record that Helm writes before an upgrade. Every release's upgrade waits for it, so it is brief and fails open. */}}
{{- define "linode-migrate.releaseWebhook" -}}
name: releases.helm.linode-migrate
failurePolicy: Ignore
timeoutSeconds: 2
rules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets, configmaps], operations: [CREATE]}]
objectSelector:
  matchLabels: {owner: helm, status: pending-upgrade}
{{- end }}

{{/* Crossplane keeps this role up to date with read access to every kind of composite. Takes the root and the account's suffix. */}}
{{- define "linode-migrate.compositeAccess" -}}
{{- $root := index . 0 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "linode-migrate.metadata" (list $root (printf "%s-browse" (index . 1)) "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: crossplane-browse}
subjects:
  - kind: ServiceAccount
    name: {{ include "linode-migrate.name" $root }}{{ index . 1 }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}

{{- define "linode-migrate.orders" -}}
{{- with .Values.migrator }}{{ list .command .runId .dryRun .kinds .names .selector | toJson | sha256sum | trunc 12 }}{{ end -}}
{{- end }}

{{/* As JSON, the Job that has succeeded with the same orders, and is not run again. Without a cluster to ask, none is found. */}}
{{- define "linode-migrate.succeededJob" -}}
{{- $done := dict }}
{{- range (lookup "batch/v1" "Job" .Release.Namespace "").items }}
{{- $mark := dig "metadata" "labels" "linode-migrate/orders" "" . }}
{{- $instance := dig "metadata" "labels" "app.kubernetes.io/instance" "" . }}
{{- if and (eq $mark (include "linode-migrate.orders" $)) (eq $instance $.Release.Name) (dig "status" "succeeded" 0 .) }}
{{- $done = . }}
{{- end }}
{{- end }}
{{- toJson $done }}
{{- end }}

{{/* As JSON, the namespaces in which the Job may touch Secrets. "" stands for all. A pack with no replaced kind needs none. */}}
{{- define "linode-migrate.secretScopes" -}}
{{- if (include "linode-migrate.rules" . | fromJson).replaced }}
{{- .Values.migrator.secretNamespaces | default (list "") | uniq | toJson }}
{{- else }}[]{{ end }}
{{- end }}
