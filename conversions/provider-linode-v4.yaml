# yaml-language-server: $schema=pack.schema.json
# provider-linode, from terraform-provider-linode v2.37 to v4.3. docs/rule-packs.md describes the format.
formatVersion: 1
name: provider-linode-v4
follows: {pack: provider-linode-v0.0.29, release: v0.0.29}

# Reshaped kinds come first: sweeps follow this order, and the provider cannot start until they are done.
kinds:
  MySQLv2: {group: database.linode.upbound.io, version: v1alpha1, kind: MySQLv2, plural: mysqlv2s}
  PostgreSQLv2: {group: database.linode.upbound.io, version: v1alpha1, kind: PostgreSQLv2, plural: postgresqlv2s}
  IP: {group: networking.linode.upbound.io, version: v1alpha1, kind: IP, plural: ips}
  Bucket: {group: objectstorage.linode.upbound.io, version: v1alpha1, kind: Bucket, plural: buckets}
  Object: {group: objectstorage.linode.upbound.io, version: v1alpha1, kind: Object, plural: objects}
  Key: {group: objectstorage.linode.upbound.io, version: v1alpha1, kind: Key, plural: keys}
  Instance: {group: instance.linode.upbound.io, version: v1alpha1, kind: Instance, plural: instances}
  Domain: {group: domain.linode.upbound.io, version: v1alpha1, kind: Domain, plural: domains}
  User: {group: user.linode.upbound.io, version: v1alpha1, kind: User, plural: users}
  AccountSettings: {group: accountsettings.linode.upbound.io, version: v1alpha1, kind: AccountSettings, plural: accountsettings}
  Cluster: {group: lke.linode.upbound.io, version: v1alpha1, kind: Cluster, plural: clusters}
  MySQL: {group: database.linode.upbound.io, version: v1alpha1, kind: MySQL, plural: mysqls}
  PostgreSQL: {group: database.linode.upbound.io, version: v1alpha1, kind: PostgreSQL, plural: postgresqls}

otherKinds:
  accountsettings.linode.upbound.io: []
  database.linode.upbound.io: [AccessControls]
  domain.linode.upbound.io: [Record]
  instance.linode.upbound.io: [Config, Disk, IP, SharedIPs]
  lke.linode.upbound.io: [NodePool]
  networking.linode.upbound.io: []
  objectstorage.linode.upbound.io: []
  user.linode.upbound.io: []

tables:
  # No suffix rule fits: four clusters sit in a region with another number.
  regions:
    ap-south-1: ap-south
    au-mel-1: au-mel
    br-gru-1: br-gru
    de-fra-1: de-fra-2
    es-mad-1: es-mad
    eu-central-1: eu-central
    fr-par-1: fr-par
    gb-lon-1: gb-lon
    id-cgk-1: id-cgk
    in-bom-1: in-bom-2 # reported by third parties only
    in-maa-1: in-maa
    it-mil-1: it-mil
    jp-osa-1: jp-osa
    jp-tyo-1: jp-tyo-3
    nl-ams-1: nl-ams
    se-sto-1: se-sto
    sg-sin-1: sg-sin-2
    us-east-1: us-east
    us-iad-1: us-iad
    us-iad-12: us-iad # by its name only
    us-lax-1: us-lax
    us-lax-4: us-lax
    us-mia-1: us-mia
    us-ord-1: us-ord
    us-ord-10: us-ord
    us-sea-1: us-sea
    us-sea-9: us-sea
    us-southeast-1: us-southeast
    # These look like clusters and are regions already, as is every value above.
    fr-par-2: fr-par-2
    us-iad-2: us-iad-2

shapes:
  maintenance-window:
    whenIncomplete: missing members can be sent to Linode as zero
    members:
      dayOfWeek:
        type: number
        oldKey: day_of_week
        min: 1
        max: 7
        names: {monday: 1, tuesday: 2, wednesday: 3, thursday: 4, friday: 5, saturday: 6, sunday: 7}
      duration: {type: number, min: 0}
      frequency: {type: string, values: [weekly]}
      hourOfDay: {type: number, oldKey: hour_of_day, min: 0, max: 23}
    decisions:
      - id: monthly-window
        why: Linode offers only weekly maintenance windows
        member: frequency
        value: monthly
        becomes: weekly
        drops: [weekOfMonth, week_of_month]
  vpc-nat:
    members:
      address: {type: string}
      subnetId: {type: number, oldKey: subnet_id}
      vpcId: {type: number, oldKey: vpc_id}

# Rules run in this order.
rules:
  - id: updates-list
    kinds: [MySQLv2, PostgreSQLv2]
    why: it is now a list of one object
    reshape: {field: updates, was: map, shape: maintenance-window}

  - id: private-network
    kinds: [MySQLv2, PostgreSQLv2]
    why: it is now a list of one object
    block: {field: privateNetwork}

  - id: vpc-nat-list
    kinds: [IP]
    in: [atProvider]
    why: it is now a list of one object
    reshape: {field: vpcNat11, was: map, shape: vpc-nat}

  - id: storage-cluster
    kinds: [Bucket, Object]
    why: Object Storage is addressed by region now
    rename: {field: cluster, to: region, table: regions, inBoth: true}

  - id: key-cluster
    kinds: [Key]
    why: Object Storage is addressed by region now
    rename: {field: "bucketAccess[].cluster", to: region, table: regions, matchBy: [bucketName], inBoth: true}

  - id: display-group
    kinds: [Instance, Domain]
    why: tags replace display groups
    remove:
      field: group
      instead: To keep the grouping, add it to `tags`; that changes the live resource.

  - id: placement-group-grant
    kinds: [User]
    why: the Linode API dropped this grant
    remove: {field: placementGroupGrant, instead: Nothing replaces it.}

  - id: add-placement-groups
    kinds: [User]
    why: the Linode API dropped this grant
    remove: {field: "globalGrants[].addPlacementGroups", instead: Nothing replaces it., harmless: [false]}

  - id: longview-subscription
    kinds: [AccountSettings]
    in: [forProvider, initProvider]
    why: the plan is read-only now
    remove:
      field: longviewSubscription
      instead: Read the plan in status, and change it outside Crossplane.

  - id: dashboard-url
    kinds: [Cluster]
    in: [atProvider]
    why: the hosted dashboard is retired
    remove: {field: dashboardUrl, instead: Nothing replaces it.}

  - id: retired-engine
    kinds: [MySQL, PostgreSQL]
    in: [forProvider, initProvider]
    why: Linode no longer offers this engine version
    refuse:
      field: engineId
      pattern: '^(mysql/5|postgresql/(9|1[0-2]))(\.|$)'
      instead: Look up the version that the database runs today, or move its data to an offered one, and set engineId to that.

  - id: engine-major-version
    kinds: [MySQL, PostgreSQL]
    why: only the major version is named now, and a full one would be updated on every reconcile
    rewrite:
      field: engineId
      # mysql/8 means 8.0, so MySQL keeps any other minor version.
      pattern: '^(mysql/[0-9]+\.[1-9][0-9]*|(?:mysql|postgresql)/[0-9]+)(?:\.[0-9]+)*$'
      to: '${1}'
      expected: an engine and its version, such as mysql/8 or postgresql/16
      example: mysql/8.0.30

  - id: allow-list-cidr
    kinds: [MySQL, PostgreSQL]
    why: the Linode API returns addresses as ranges
    rewrite:
      field: "allowList[]"
      pattern: '^([0-9]{1,3}(?:\.[0-9]{1,3}){3})$'
      to: '${1}/32'

  - id: observed-cluster-size
    kinds: [MySQL, PostgreSQL]
    in: [forProvider]
    why: the new default is 1, to which a larger database would shrink
    inherit: {field: clusterSize}

  - id: always-encrypted
    kinds: [MySQL, PostgreSQL]
    in: [forProvider, initProvider]
    why: every database is encrypted now
    remove: {field: encrypted, instead: Read it in status., harmless: [true]}

  - id: always-ssl
    kinds: [MySQL, PostgreSQL]
    in: [forProvider, initProvider]
    why: every database requires TLS now
    remove: {field: sslConnection, instead: Clients must connect with TLS., harmless: [true]}

  - id: replication-type
    kinds: [MySQL, PostgreSQL]
    why: Linode chooses how nodes replicate
    remove: {field: replicationType, instead: Nothing replaces it., harmless: [none]}

  - id: replication-commit-type
    kinds: [PostgreSQL]
    why: Linode chooses how nodes replicate
    # YAML reads a bare `off` as false.
    remove: {field: replicationCommitType, instead: Nothing replaces it., harmless: ["off", false]}

  - id: window-numbers
    kinds: [MySQL, PostgreSQL]
    why: the day is a number now
    reshape: {field: updates, was: list, shape: maintenance-window}

  - id: mysql-replaced
    kinds: [MySQL]
    why: the provider no longer runs this kind
    replace:
      with: MySQLv2
      noun: database
      mustMatch: [type, clusterSize, engineId, region, label, allowList, updates]
      identifiedBy: [label, region]
      settled: &settled
        field: status
        values: [active]
        suspended: {suspended: "Resume it at Linode, and run the command again once it is active."}
      # By the Terraform schema: a field with a default, or one that is not Computed, changes when it is left out.
      carried: [clusterSize, suspended, forkSource, privateNetwork, engineConfigMysqlInnodbFtServerStopwordTable]
      computed: [allowList, updates, forkRestoreTime, "engineConfig*"]
      defaults: {clusterSize: 1, suspended: false}

  - id: postgresql-replaced
    kinds: [PostgreSQL]
    why: the provider no longer runs this kind
    replace:
      with: PostgreSQLv2
      noun: database
      mustMatch: [type, clusterSize, engineId, region, label, allowList, updates]
      identifiedBy: [label, region]
      settled: *settled
      carried: [clusterSize, suspended, forkSource, privateNetwork]
      computed: [allowList, updates, forkRestoreTime, "engineConfig*"]
      defaults: {clusterSize: 1, suspended: false}
