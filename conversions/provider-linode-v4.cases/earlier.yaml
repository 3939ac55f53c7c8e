name: an observe-only object stays observe-only
input:
  apiVersion: volume.linode.upbound.io/v1alpha1
  kind: Volume
  spec: {managementPolicy: ObserveOnly}
expected:
  apiVersion: volume.linode.upbound.io/v1alpha1
  kind: Volume
  spec: {managementPolicies: [Observe]}
findings:
  - {rule: management-policies, path: "spec.managementPolicy", severity: note, says: '`managementPolicies: [Observe]`'}
---
name: an object that orphans may do everything but delete
input:
  apiVersion: firewall.linode.upbound.io/v1alpha1
  kind: Firewall
  spec: {managementPolicy: OrphanOnDelete, deletionPolicy: Delete}
expected:
  apiVersion: firewall.linode.upbound.io/v1alpha1
  kind: Firewall
  spec: {managementPolicies: [Observe, Create, Update, LateInitialize], deletionPolicy: Delete}
findings:
  - {rule: management-policies, path: "spec.managementPolicy", severity: note, says: 'LateInitialize'}
---
name: full control is every action
input:
  apiVersion: instance.linode.upbound.io/v1alpha1
  kind: IP
  spec: {managementPolicy: FullControl}
expected:
  apiVersion: instance.linode.upbound.io/v1alpha1
  kind: IP
  spec: {managementPolicies: ["*"]}
findings:
  - {rule: management-policies, path: "spec.managementPolicy", severity: note, says: 'Replace `managementPolicy: FullControl`'}
---
name: the API server's default gives way to the old choice
input:
  apiVersion: volume.linode.upbound.io/v1alpha1
  kind: Volume
  spec: {managementPolicy: ObserveOnly, managementPolicies: ["*"]}
expected:
  apiVersion: volume.linode.upbound.io/v1alpha1
  kind: Volume
  spec: {managementPolicies: [Observe]}
findings:
  - {rule: management-policies, path: "spec.managementPolicy", severity: note, says: '[Observe]'}
---
name: the old default gives way to a new choice
input:
  apiVersion: volume.linode.upbound.io/v1alpha1
  kind: Volume
  spec: {managementPolicy: FullControl, managementPolicies: [Observe]}
expected:
  apiVersion: volume.linode.upbound.io/v1alpha1
  kind: Volume
  spec: {managementPolicies: [Observe]}
findings:
  - {rule: management-policies, path: "spec.managementPolicy", severity: note, says: 'takes its place'}
---
name: two choices that differ need a decision
input:
  apiVersion: volume.linode.upbound.io/v1alpha1
  kind: Volume
  spec: {managementPolicy: ObserveOnly, managementPolicies: [Observe, Update]}
expected: unchanged
findings:
  - {rule: management-policies, path: "spec.managementPolicy", severity: error, says: 'contradicts'}
---
name: an unknown policy is not guessed at
input:
  apiVersion: volume.linode.upbound.io/v1alpha1
  kind: Volume
  spec: {managementPolicy: Observe}
expected: unchanged
findings:
  - {rule: management-policies, path: "spec.managementPolicy", severity: error, says: 'is none of FullControl, ObserveOnly, OrphanOnDelete'}
---
name: providerRef never chose the account, and does not now
input:
  apiVersion: volume.linode.upbound.io/v1alpha1
  kind: Volume
  spec: {providerRef: {name: other}}
expected:
  apiVersion: volume.linode.upbound.io/v1alpha1
  kind: Volume
  spec: {}
findings:
  - {rule: provider-ref, path: "spec.providerRef", severity: warning, says: 'keeps the ProviderConfig that it has used so far'}
---
name: a Vault store needs the plugin
input:
  apiVersion: linode.upbound.io/v1alpha1
  kind: StoreConfig
  spec: {type: Vault, vault: {server: v}}
expected: unchanged
findings:
  - {rule: built-in-vault, path: "spec.vault", severity: error, says: 'ess-plugin-vault'}
---
name: a plain secret key needs a Secret
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Object
  spec: {forProvider: {secretKey: abc, secretKeyRef: {name: k}, secretKeySelector: {matchControllerRef: true}}}
expected: unchanged
findings:
  - {rule: secret-key, path: "spec.forProvider.secretKey", severity: error, says: 'write `secretKeySecretRef`'}
  - {rule: secret-key-ref, path: "spec.forProvider.secretKeyRef", severity: error, says: 'writeConnectionSecretToRef'}
  - {rule: secret-key-selector, path: "spec.forProvider.secretKeySelector", severity: error, says: '--accept secret-key-selector'}
---
name: a placement group keeps its type and its strictness
input:
  apiVersion: placementgroup.linode.upbound.io/v1alpha1
  kind: PlacementGroup
  spec: {forProvider: {affinityType: "anti_affinity:local", isStrict: false}, initProvider: {isStrict: true}}
expected:
  apiVersion: placementgroup.linode.upbound.io/v1alpha1
  kind: PlacementGroup
  spec: {forProvider: {placementGroupType: "anti_affinity:local", placementGroupPolicy: flexible}, initProvider: {placementGroupPolicy: strict}}
findings:
  - {rule: placement-group-type, path: "spec.forProvider.affinityType", severity: note, says: 'placementGroupType'}
  - {rule: placement-group-policy, path: "spec.forProvider.isStrict", severity: note, says: 'flexible'}
  - {rule: placement-group-policy, path: "spec.initProvider.isStrict", severity: note, says: 'strict'}
---
name: an Instance's observed group follows
input:
  apiVersion: instance.linode.upbound.io/v1alpha1
  kind: Instance
  status: {atProvider: {placementGroup: [{affinityType: a, isStrict: true}]}}
expected:
  apiVersion: instance.linode.upbound.io/v1alpha1
  kind: Instance
  status: {atProvider: {placementGroup: [{placementGroupType: a, placementGroupPolicy: strict}]}}
findings:
  - {rule: observed-placement-group-type, path: "status.atProvider.placementGroup[0].affinityType", severity: note, says: 'placementGroupType'}
  - {rule: observed-placement-group-policy, path: "status.atProvider.placementGroup[0].isStrict", severity: note, says: 'strict'}
---
name: a plain certificate needs Secrets
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec: {forProvider: {cert: [{certificate: c, privateKey: k}]}, initProvider: {cert: [{}]}}
expected: unchanged
findings:
  - {rule: bucket-certificate, path: "spec.forProvider.cert[0].certificate", severity: error, says: 'certificateSecretRef'}
  - {rule: bucket-private-key, path: "spec.forProvider.cert[0].privateKey", severity: error, says: 'privateKeySecretRef'}
  - {rule: initial-certificate, path: "spec.initProvider.cert[0].certificateSecretRef", severity: error, says: 'is not set'}
  - {rule: initial-private-key, path: "spec.initProvider.cert[0].privateKeySecretRef", severity: error, says: 'is not set'}
