# docs/chart.md explains these values.

image:
  # No image is published. Build one with scripts/image, and name it here.
  repository: linode-migrate
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Another rule pack: the output of `linode-migrate rules chart --pack FILE`, given with --set-file.
pack: ""
# What happens to a removed field that an apply sets: reject, or convert.
removedFields: reject
# Additions to the rule pack's tables, such as {regions: {us-abc-1: us-abc}}.
tables: {}
# Lossy decisions, each with its objects, such as {monthly-window: [MySQL/reports]}. "*" is every object.
accept: {}
# What happens to a change of the Provider's package while a decision is open: warn, or refuse.
providerGate: warn
# Install CRDs for MySQL and PostgreSQL where the provider's own are missing.
standIns: true
# Refuse to delete a database's object unless it has the annotation linode-migrate/allow-deletion=true.
deletionProtection: true
# Let the webhook read Helm's release records, to refuse an upgrade whose values client-side Helm would not send.
helmAdoption: true

certificates:
  # selfManaged, certManager or secret.
  mode: selfManaged
  caLifetime: 365d
  lifetime: 30d
  # For mode secret: holds tls.crt, tls.key and ca.crt.
  secretName: ""
  # For mode certManager. Left empty, the chart makes a CA issuer of its own.
  issuerRef: {}

replicas: 2
# GKE private clusters let the API server reach 10250. With hostNetwork the kubelet has it: choose another.
port: 10250
healthPort: 9402
hostNetwork: false
timeoutSeconds: 10
drain: 5s
logFormat: json
resources:
  requests: {cpu: 20m, memory: 32Mi}
  limits: {memory: 256Mi}
podDisruptionBudget: true

# These apply to the server and to the Job.
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

networkPolicy:
  enabled: false
  # Who may call each port. Empty allows everyone.
  webhookFrom: []
  metricsFrom: []

monitoring:
  serviceMonitor: false
  alerts: false
  labels: {}

# A ClusterRole, NAME-reader, for whoever runs `status`, `plan` and `diff`.
readerRole: false

# Keeps Crossplane's access to the replaced kinds, which it loses with the old provider.
aggregateToCrossplane: true
# The name of Crossplane's ServiceAccount, which may delete what a composite no longer composes.
crossplaneServiceAccount: crossplane

migrator:
  enabled: false
  # migrate or rollback.
  command: migrate
  # none, helm or argocd.
  hook: none
  # Change it to run a Job again that has succeeded, or under a tool that has no release revisions.
  runId: ""
  dryRun: false
  timeout: 10m
  observeTimeout: 5m
  kinds: []
  names: []
  selector: ""
  concurrency: 8
  rateLimit: 100
  format: text
  # A PersistentVolumeClaim to write a backup to before the first change.
  backupClaim: ""
  # The namespaces of the databases' connection Secrets. Empty allows all.
  secretNamespaces: []
  # The API groups of the composites whose references the Job may mend.
  compositeGroups: []
  backoffLimit: 3
  resources:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {memory: 256Mi}
