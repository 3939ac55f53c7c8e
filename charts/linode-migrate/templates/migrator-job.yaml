{{- with .Values.migrator }}
{{- if .enabled }}
{{- $orders := include "linode-migrate.orders" $ }}
{{- $done := include "linode-migrate.succeededJob" $ | fromJson }}
{{- if $done }}
{{- if not (dig "metadata" "annotations" "helm.sh/hook" "" $done) }}
{{- /* As it is, so that Helm keeps it and its log. What the API server added is left out, or no rollback could create it. */ -}}
{{- $pod := $done.spec.template.metadata }}
{{- $_ := set $pod "labels" (omit $pod.labels "controller-uid" "job-name" "batch.kubernetes.io/controller-uid" "batch.kubernetes.io/job-name") }}
apiVersion: batch/v1
kind: Job
metadata: {{ pick $done.metadata "name" "namespace" "labels" | toJson }}
spec: {{ omit $done.spec "selector" | toJson }}
{{- end }}
{{- else }}
{{- /* A Job cannot be changed, so a plain one gets a new name for each revision and each set of values. */ -}}
{{- $run := printf "-%d-%s" $.Release.Revision (list $.Values $.Chart.Version | toJson | sha256sum | trunc 6) }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "linode-migrate.metadata" (list $ (printf "-%s%s" .command (ternary $run "" (eq .hook "none"))) $.Release.Namespace) | nindent 2 }}
    linode-migrate/orders: {{ quote $orders }}
  {{- if eq .hook "helm" }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
  {{- else if eq .hook "argocd" }}
  annotations:
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
  {{- end }}
spec:
  backoffLimit: {{ .backoffLimit }}
  podFailurePolicy:
    rules:
      # Exit code 1 asks for a decision, which another attempt cannot make.
      - action: FailJob
        onExitCodes: {operator: In, values: [1]}
  template:
    metadata:
      {{- include "linode-migrate.podMetadata" (list $ "migrator") | nindent 6 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ include "linode-migrate.name" $ }}-migrator
      {{- include "linode-migrate.pod" $ | nindent 6 }}
      containers:
        - name: migrator
          {{- include "linode-migrate.container" $ | nindent 10 }}
          args:
            - {{ .command }}
            {{- range include "linode-migrate.secretScopes" $ | fromJsonArray }}
            {{- $binding := printf "%s/%s-migrator-secrets" . (include "linode-migrate.name" $) | trimPrefix "/" }}
            {{- include "linode-migrate.arg" (list "give-up" $binding) | nindent 12 }}
            {{- end }}
            - --timeout={{ .timeout }}
            - --observe-timeout={{ .observeTimeout }}
            - --concurrency={{ int .concurrency }}
            - --rate-limit={{ int .rateLimit }}
            - --format={{ .format }}
            {{- if .dryRun }}
            - --dry-run
            {{- end }}
            {{- range .kinds }}
            {{- include "linode-migrate.arg" (list "kind" .) | nindent 12 }}
            {{- end }}
            {{- range .names }}
            {{- include "linode-migrate.arg" (list "name" .) | nindent 12 }}
            {{- end }}
            {{- with .selector }}
            {{- include "linode-migrate.arg" (list "selector" .) | nindent 12 }}
            {{- end }}
            {{- if .backupClaim }}
            - --backup=/backup/$(POD_NAME).json
            {{- end }}
            {{- include "linode-migrate.packArgs" $ | indent 12 }}
          resources: {{ toJson .resources }}
      {{- with .backupClaim }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          volumeMounts:
            - {name: backup, mountPath: /backup}
      volumes:
        - name: backup
          persistentVolumeClaim: {claimName: {{ . | quote }}}
      {{- end }}
{{- if eq .hook "argocd" }}
---
# Argo CD leaves hooks out of its comparison. This is what differs when only the Job's values have changed.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "linode-migrate.metadata" (list $ "-migrator-run" $.Release.Namespace) | nindent 2 }}
data:
  values: {{ toJson . | sha256sum | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
