name: group goes, and no tag is added
input:
  apiVersion: instance.linode.upbound.io/v1alpha1
  kind: Instance
  spec:
    forProvider: {group: web, tags: [prod]}
    initProvider: {group: web}
  status:
    atProvider: {group: web}
expected:
  apiVersion: instance.linode.upbound.io/v1alpha1
  kind: Instance
  spec:
    forProvider: {tags: [prod]}
    initProvider: {}
  status:
    atProvider: {}
findings:
  - {rule: display-group, path: spec.forProvider.group, severity: warning, says: 'Delete `group: web`. To keep the grouping, add it to `tags`'}
  - {rule: display-group, path: spec.initProvider.group, severity: warning, says: 'was removed'}
  - {rule: display-group, path: status.atProvider.group, severity: note, says: 'was removed'}
---
name: an empty group loses nothing
input:
  apiVersion: domain.linode.upbound.io/v1alpha1
  kind: Domain
  spec:
    forProvider: {group: ""}
expected:
  apiVersion: domain.linode.upbound.io/v1alpha1
  kind: Domain
  spec:
    forProvider: {}
findings:
  - {rule: display-group, path: spec.forProvider.group, severity: note, says: 'Delete'}
---
name: another API group is not ours
input:
  apiVersion: compute.example.org/v1alpha1
  kind: Instance
  spec:
    forProvider: {group: web}
expected: unchanged
findings: []
---
name: placement group grants
input:
  apiVersion: user.linode.upbound.io/v1alpha1
  kind: User
  spec:
    forProvider: {placementGroupGrant: [{id: 1, permissions: read_only}], globalGrants: [{addPlacementGroups: true, addImages: true}]}
  status:
    atProvider: {placementGroupGrant: [], globalGrants: [{addPlacementGroups: true}]}
expected:
  apiVersion: user.linode.upbound.io/v1alpha1
  kind: User
  spec:
    forProvider: {globalGrants: [{addImages: true}]}
  status:
    atProvider: {globalGrants: [{}]}
findings:
  - {rule: placement-group-grant, path: spec.forProvider.placementGroupGrant, severity: warning, says: 'Nothing replaces it'}
  - {rule: placement-group-grant, path: status.atProvider.placementGroupGrant, severity: note, says: 'dropped this grant'}
  - {rule: add-placement-groups, path: "spec.forProvider.globalGrants[0].addPlacementGroups", severity: warning, says: 'Delete `addPlacementGroups: true`'}
  - {rule: add-placement-groups, path: "status.atProvider.globalGrants[0].addPlacementGroups", severity: note, says: 'dropped this grant'}
---
name: longviewSubscription stays in status
input:
  apiVersion: accountsettings.linode.upbound.io/v1alpha1
  kind: AccountSettings
  spec:
    forProvider: {longviewSubscription: longview-3}
  status:
    atProvider: {longviewSubscription: longview-3}
expected:
  apiVersion: accountsettings.linode.upbound.io/v1alpha1
  kind: AccountSettings
  spec:
    forProvider: {}
  status:
    atProvider: {longviewSubscription: longview-3}
findings:
  - {rule: longview-subscription, path: spec.forProvider.longviewSubscription, severity: warning, says: 'outside Crossplane'}
---
name: dashboardUrl
input:
  apiVersion: lke.linode.upbound.io/v1alpha1
  kind: Cluster
  status:
    atProvider: {dashboardUrl: "https://dashboard.example.org", status: ready}
expected:
  apiVersion: lke.linode.upbound.io/v1alpha1
  kind: Cluster
  status:
    atProvider: {status: ready}
findings:
  - {rule: dashboard-url, path: status.atProvider.dashboardUrl, severity: note, says: 'dashboard is retired'}
