{{- if and .Values.hostNetwork (eq (int .Values.port) 10250) }}
{{- fail "with hostNetwork the kubelet holds port 10250; set port to another" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "linode-migrate.metadata" (list . "" .Release.Namespace) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # On the host's network a new Pod cannot start beside the old one.
    rollingUpdate: {maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}, maxSurge: {{ ternary 0 1 .Values.hostNetwork }}}
  selector:
    matchLabels:
      {{- include "linode-migrate.serverSelector" . | nindent 6 }}
  template:
    metadata:
      {{- include "linode-migrate.podMetadata" (list . "server") | nindent 6 }}
    spec:
      serviceAccountName: {{ include "linode-migrate.name" . }}
      {{- include "linode-migrate.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - maxSkew: 1
          topologyKey: {{ . }}
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "linode-migrate.serverSelector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: server
          {{- include "linode-migrate.container" . | nindent 10 }}
          args:
            - serve
            - --name={{ include "linode-migrate.name" . }}
            - --namespace={{ .Release.Namespace }}
            - --bind-address=$(POD_IP)
            - --port={{ .Values.port }}
            - --health-port={{ .Values.healthPort }}
            - --removed-fields={{ .Values.removedFields }}
            {{- if eq (toString .Values.providerGate) "refuse" }}
            - --provider-gate=refuse
            {{- end }}
            - --stand-ins={{ .Values.standIns }}
            {{- if not (include "linode-migrate.isOn" .Values.deletionProtection) }}
            - --deletion-protection=false
            {{- end }}
            - --drain={{ .Values.drain }}
            - --log-format={{ .Values.logFormat }}
            {{- include "linode-migrate.arg" (list "tls-secret" (include "linode-migrate.tlsSecret" .)) | nindent 12 }}
            {{- if eq .Values.certificates.mode "selfManaged" }}
            - --ca-lifetime={{ .Values.certificates.caLifetime }}
            - --certificate-lifetime={{ .Values.certificates.lifetime }}
            {{- else }}
            - --certificates=provided
            {{- end }}
            {{- include "linode-migrate.packArgs" . | indent 12 }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: https, containerPort: {{ .Values.port }}}
            - {name: health, containerPort: {{ .Values.healthPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: health}
          resources: {{ toJson .Values.resources }}
