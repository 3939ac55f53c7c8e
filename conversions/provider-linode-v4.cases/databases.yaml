name: a whole MySQL
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQL
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {label: a, region: us-sea, type: g6-nanode-1, engineId: mysql/8.0.30, allowList: [192.0.2.1, 192.0.2.1/32, 198.51.100.0/24], encrypted: true, sslConnection: true, replicationType: none, updates: [{dayOfWeek: sunday, duration: 4, frequency: Weekly, hourOfDay: 22, weekOfMonth: 0}]}
  status:
    atProvider: {clusterSize: 3, encrypted: true}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {label: a, region: us-sea, type: g6-nanode-1, engineId: mysql/8, allowList: [192.0.2.1/32, 198.51.100.0/24], clusterSize: 3, updates: [{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]}
  status:
    atProvider: {clusterSize: 3, encrypted: true}
findings:
  - {rule: engine-major-version, path: spec.forProvider.engineId, severity: note, says: 'Replace `engineId: mysql/8.0.30` with `engineId: mysql/8`'}
  - {rule: allow-list-cidr, path: "spec.forProvider.allowList[0]", severity: note, says: '192.0.2.1/32'}
  - {rule: observed-cluster-size, path: spec.forProvider.clusterSize, severity: note, says: 'Add `clusterSize: 3`'}
  - {rule: always-encrypted, path: spec.forProvider.encrypted, severity: note, says: 'Delete'}
  - {rule: always-ssl, path: spec.forProvider.sslConnection, severity: note, says: 'Delete'}
  - {rule: replication-type, path: spec.forProvider.replicationType, severity: note, says: 'Delete'}
  - {rule: window-numbers, path: spec.forProvider.updates, severity: note, says: '[{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]'}
  - {rule: mysql-replaced, path: kind, severity: note, says: 'Write `kind: MySQLv2`'}
---
name: settings that are lost warn
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: PostgreSQL
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {engineId: postgresql/13.2, encrypted: false, sslConnection: false, replicationType: semi_synch, replicationCommitType: local}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: PostgreSQLv2
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {engineId: postgresql/13}
findings:
  - {rule: engine-major-version, path: spec.forProvider.engineId, severity: note, says: 'postgresql/13`'}
  - {rule: always-encrypted, path: spec.forProvider.encrypted, severity: warning, says: 'encrypted now'}
  - {rule: always-ssl, path: spec.forProvider.sslConnection, severity: warning, says: 'TLS'}
  - {rule: replication-type, path: spec.forProvider.replicationType, severity: warning, says: 'semi_synch'}
  - {rule: replication-commit-type, path: spec.forProvider.replicationCommitType, severity: warning, says: 'local'}
  - {rule: postgresql-replaced, path: kind, severity: note, says: 'Write `kind: PostgreSQLv2`'}
---
name: a size in the spec wins, and the default commit type is harmless
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: PostgreSQL
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {clusterSize: 1, replicationCommitType: "off"}
  status:
    atProvider: {clusterSize: 3}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: PostgreSQLv2
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {clusterSize: 1}
  status:
    atProvider: {clusterSize: 3}
findings:
  - {rule: replication-commit-type, path: spec.forProvider.replicationCommitType, severity: note, says: 'Delete'}
  - {rule: postgresql-replaced, path: kind, severity: note, says: 'Write `kind: PostgreSQLv2`'}
---
name: no external name
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQL
  spec:
    forProvider: {engineId: mysql/8}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  spec:
    forProvider: {engineId: mysql/8}
findings:
  - {rule: mysql-replaced, path: kind, severity: note, says: 'Write `kind: MySQLv2`'}
  - {rule: no-external-name, path: kind, severity: warning, says: 'would create another database'}
---
name: MySQL 5 is retired
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQL
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {engineId: mysql/5.7.30}
expected: unchanged
findings:
  - {rule: retired-engine, path: spec.forProvider.engineId, severity: error, says: 'no longer offers'}
  - {rule: mysql-replaced, path: kind, severity: note, says: 'Write `kind: MySQLv2`'}
---
name: PostgreSQL 12 is retired
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: PostgreSQL
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    initProvider: {engineId: postgresql/12}
expected: unchanged
findings:
  - {rule: retired-engine, path: spec.initProvider.engineId, severity: error, says: 'set engineId'}
  - {rule: postgresql-replaced, path: kind, severity: note, says: 'Write `kind: PostgreSQLv2`'}
---
name: an engine without a version
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQL
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {engineId: mysql}
expected: unchanged
findings:
  - {rule: engine-major-version, path: spec.forProvider.engineId, severity: error, says: 'such as mysql/8'}
  - {rule: mysql-replaced, path: kind, severity: note, says: 'Write `kind: MySQLv2`'}
---
name: a monthly window needs a decision
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQL
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {updates: [{dayOfWeek: sunday, duration: 4, frequency: Monthly, hourOfDay: 22, weekOfMonth: 2}]}
expected: unchanged
findings:
  - {rule: monthly-window, path: spec.forProvider.updates, severity: error, says: 'only weekly'}
  - {rule: mysql-replaced, path: kind, severity: note, says: 'Write `kind: MySQLv2`'}
---
name: a week of the month alone means monthly
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQL
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {updates: [{weekOfMonth: 1}]}
expected: unchanged
findings:
  - {rule: monthly-window, path: spec.forProvider.updates, severity: error, says: 'only weekly'}
  - {rule: mysql-replaced, path: kind, severity: note, says: 'Write `kind: MySQLv2`'}
---
name: a monthly window, accepted
accept: [monthly-window]
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQL
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {updates: [{dayOfWeek: sunday, duration: 4, frequency: Monthly, hourOfDay: 22, weekOfMonth: 2}]}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {updates: [{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]}
findings:
  - {rule: window-numbers, path: spec.forProvider.updates, severity: note, says: '[{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]'}
  - {rule: monthly-window, path: spec.forProvider.updates, severity: warning, says: 'from monthly to weekly'}
  - {rule: mysql-replaced, path: kind, severity: note, says: 'Write `kind: MySQLv2`'}
---
name: a monthly window, accepted by annotation
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQL
  metadata: {annotations: {crossplane.io/external-name: "123", linode-migrate/accept: "other, monthly-window"}}
  spec:
    forProvider: {updates: [{dayOfWeek: sunday, duration: 4, frequency: Monthly, hourOfDay: 22, weekOfMonth: 2}]}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  metadata: {annotations: {crossplane.io/external-name: "123", linode-migrate/accept: "other, monthly-window"}}
  spec:
    forProvider: {updates: [{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]}
findings:
  - {rule: window-numbers, path: spec.forProvider.updates, severity: note, says: '[{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]'}
  - {rule: monthly-window, path: spec.forProvider.updates, severity: warning, says: 'from monthly to weekly'}
  - {rule: mysql-replaced, path: kind, severity: note, says: 'Write `kind: MySQLv2`'}
---
name: a week of the month on a weekly window
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQL
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {updates: [{dayOfWeek: sunday, duration: 4, frequency: weekly, hourOfDay: 22, weekOfMonth: 2}]}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {updates: [{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]}
findings:
  - {rule: window-numbers, path: spec.forProvider.updates, severity: note, says: '[{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]'}
  - {rule: window-numbers, path: spec.forProvider.updates, severity: warning, says: 'Delete `weekOfMonth`'}
  - {rule: mysql-replaced, path: kind, severity: note, says: 'Write `kind: MySQLv2`'}
---
name: another API group has a MySQL too
input:
  apiVersion: db.example.org/v1alpha1
  kind: MySQL
  spec:
    forProvider: {engineId: mysql/5.7}
expected: unchanged
findings: []
---
name: a successor in the terms of the old kind
direction: predecessor
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {engineId: mysql/8}
  status:
    atProvider: {updates: [{dayOfWeek: 7, duration: 4, frequency: weekly, hourOfDay: 22}]}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQL
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {engineId: mysql/8}
  status:
    atProvider: {updates: [{dayOfWeek: sunday, duration: 4, frequency: weekly, hourOfDay: 22}]}
findings: []
---
name: MySQL 8.4 keeps its minor version
input:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQL
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {engineId: mysql/8.4.3}
expected:
  apiVersion: database.linode.upbound.io/v1alpha1
  kind: MySQLv2
  metadata: {annotations: {crossplane.io/external-name: "123"}}
  spec:
    forProvider: {engineId: mysql/8.4}
findings:
  - {rule: engine-major-version, path: spec.forProvider.engineId, severity: note, says: 'with `engineId: mysql/8.4`'}
  - {rule: mysql-replaced, path: kind, severity: note, says: 'Write `kind: MySQLv2`'}
