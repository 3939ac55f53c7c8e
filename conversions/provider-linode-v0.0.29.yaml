# yaml-language-server: $schema=pack.schema.json
# provider-linode, from v0.0.11 or any later release to v0.0.29. docs/rule-packs.md describes the format.
formatVersion: 1
name: provider-linode-v0.0.29

kinds:
  AccessControls: {group: database.linode.upbound.io, version: v1alpha1, kind: AccessControls, plural: accesscontrols}
  MySQL: {group: database.linode.upbound.io, version: v1alpha1, kind: MySQL, plural: mysqls}
  PostgreSQL: {group: database.linode.upbound.io, version: v1alpha1, kind: PostgreSQL, plural: postgresqls}
  Domain: {group: domain.linode.upbound.io, version: v1alpha1, kind: Domain, plural: domains}
  Record: {group: domain.linode.upbound.io, version: v1alpha1, kind: Record, plural: records}
  Device: {group: firewall.linode.upbound.io, version: v1alpha1, kind: Device, plural: devices}
  Firewall: {group: firewall.linode.upbound.io, version: v1alpha1, kind: Firewall, plural: firewalls}
  Image: {group: image.linode.upbound.io, version: v1alpha1, kind: Image, plural: images}
  Config.instance: {group: instance.linode.upbound.io, version: v1alpha1, kind: Config, plural: configs}
  Disk: {group: instance.linode.upbound.io, version: v1alpha1, kind: Disk, plural: disks}
  Instance: {group: instance.linode.upbound.io, version: v1alpha1, kind: Instance, plural: instances}
  IP: {group: instance.linode.upbound.io, version: v1alpha1, kind: IP, plural: ips}
  SharedIPs: {group: instance.linode.upbound.io, version: v1alpha1, kind: SharedIPs, plural: sharedips}
  IPv6Range: {group: ipv6.linode.upbound.io, version: v1alpha1, kind: IPv6Range, plural: ipv6ranges}
  Cluster: {group: lke.linode.upbound.io, version: v1alpha1, kind: Cluster, plural: clusters}
  Config.nodebalancer: {group: nodebalancer.linode.upbound.io, version: v1alpha1, kind: Config, plural: configs}
  Node: {group: nodebalancer.linode.upbound.io, version: v1alpha1, kind: Node, plural: nodes}
  Nodebalancer: {group: nodebalancer.linode.upbound.io, version: v1alpha1, kind: Nodebalancer, plural: nodebalancers}
  Bucket: {group: objectstorage.linode.upbound.io, version: v1alpha1, kind: Bucket, plural: buckets}
  Key: {group: objectstorage.linode.upbound.io, version: v1alpha1, kind: Key, plural: keys}
  Object: {group: objectstorage.linode.upbound.io, version: v1alpha1, kind: Object, plural: objects}
  PlacementGroup: {group: placementgroup.linode.upbound.io, version: v1alpha1, kind: PlacementGroup, plural: placementgroups}
  RDNS: {group: rdns.linode.upbound.io, version: v1alpha1, kind: RDNS, plural: rdns}
  SSHKey: {group: sshkey.linode.upbound.io, version: v1alpha1, kind: SSHKey, plural: sshkeys}
  Stackscript: {group: stackscript.linode.upbound.io, version: v1alpha1, kind: Stackscript, plural: stackscripts}
  Token: {group: token.linode.upbound.io, version: v1alpha1, kind: Token, plural: tokens}
  User: {group: user.linode.upbound.io, version: v1alpha1, kind: User, plural: users}
  Volume: {group: volume.linode.upbound.io, version: v1alpha1, kind: Volume, plural: volumes}
  StoreConfig: {group: linode.upbound.io, version: v1alpha1, kind: StoreConfig, plural: storeconfigs}

rules:
  - id: management-policies
    kinds: &managed ["*", "!PlacementGroup", "!StoreConfig"]
    in: [spec]
    since: v0.0.16
    why: Crossplane lists the allowed actions now
    move:
      field: managementPolicy
      to: managementPolicies
      default: FullControl
      values:
        - {from: FullControl, to: ["*"]}
        - {from: ObserveOnly, to: [Observe]}
        - {from: OrphanOnDelete, to: [Observe, Create, Update, LateInitialize]}

  # No release read it. Moving it to providerConfigRef would point the object at another account.
  - id: provider-ref
    kinds: *managed
    in: [spec]
    since: v0.0.16
    why: the provider never read it, and takes its credentials from `providerConfigRef`
    remove:
      field: providerRef
      instead: The object keeps the ProviderConfig that it has used so far, which is `default` unless `providerConfigRef` names another.
      harmless: [{name: default}]

  - id: built-in-vault
    kinds: [StoreConfig]
    in: [spec]
    since: v0.0.16
    why: Crossplane reaches Vault only through a plugin now
    remove: {field: vault, ask: true, instead: "Install ess-plugin-vault, and write `type: Plugin` with `plugin`."}

  - id: secret-key
    kinds: [Bucket, Object]
    since: v0.0.20
    why: the key is read from a Secret now
    secret: {field: secretKey, to: secretKeySecretRef}

  - id: secret-key-ref
    kinds: [Bucket, Object]
    in: [forProvider, initProvider]
    since: v0.0.20
    why: the key is read from a Secret now
    remove:
      field: secretKeyRef
      ask: true
      instead: &key-secret Give the Key a `writeConnectionSecretToRef`, and point `secretKeySecretRef` at the secret key in that Secret.

  - id: secret-key-selector
    kinds: [Bucket, Object]
    in: [forProvider, initProvider]
    since: v0.0.20
    why: the key is read from a Secret now
    remove: {field: secretKeySelector, ask: true, instead: *key-secret}

  - id: placement-group-type
    kinds: [PlacementGroup]
    since: v0.0.22
    why: the Linode API renamed it
    move: {field: affinityType, to: placementGroupType}

  - id: placement-group-policy
    kinds: [PlacementGroup]
    since: v0.0.22
    why: the Linode API names the policy now
    move:
      field: isStrict
      to: placementGroupPolicy
      values: &policies [{from: true, to: strict}, {from: false, to: flexible}]

  - id: observed-placement-group-type
    kinds: [Instance]
    in: [atProvider]
    since: v0.0.22
    why: the Linode API renamed it
    move: {field: "placementGroup[].affinityType", to: "placementGroup[].placementGroupType"}

  - id: observed-placement-group-policy
    kinds: [Instance]
    in: [atProvider]
    since: v0.0.22
    why: the Linode API names the policy now
    move: {field: "placementGroup[].isStrict", to: "placementGroup[].placementGroupPolicy", values: *policies}

  - id: bucket-certificate
    kinds: [Bucket]
    since: v0.0.28
    why: the certificate is read from a Secret now
    secret: {field: "cert[].certificate", to: certificateSecretRef}

  - id: bucket-private-key
    kinds: [Bucket]
    since: v0.0.28
    why: the key is read from a Secret now
    secret: {field: "cert[].privateKey", to: privateKeySecretRef}

  - id: initial-certificate
    kinds: [Bucket]
    in: [initProvider]
    since: v0.0.28
    why: a `cert` under `initProvider` needs both references now
    require: {field: "cert[].certificateSecretRef"}

  - id: initial-private-key
    kinds: [Bucket]
    in: [initProvider]
    since: v0.0.28
    why: a `cert` under `initProvider` needs both references now
    require: {field: "cert[].privateKeySecretRef"}
