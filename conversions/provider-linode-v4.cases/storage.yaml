name: us-east-1 is in us-east
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: us-east-1}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: us-east}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'Replace `cluster: us-east-1` with `region: us-east`'}
---
name: us-ord-10 is in us-ord
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: us-ord-10}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: us-ord}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'Replace `cluster: us-ord-10` with `region: us-ord`'}
---
name: de-fra-1 is in de-fra-2
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: de-fra-1}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: de-fra-2}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'Replace `cluster: de-fra-1` with `region: de-fra-2`'}
---
name: sg-sin-1 is in sg-sin-2
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: sg-sin-1}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: sg-sin-2}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'Replace `cluster: sg-sin-1` with `region: sg-sin-2`'}
---
name: jp-tyo-1 is in jp-tyo-3
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: jp-tyo-1}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: jp-tyo-3}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'Replace `cluster: jp-tyo-1` with `region: jp-tyo-3`'}
---
name: in-bom-1 is in in-bom-2
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: in-bom-1}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: in-bom-2}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'Replace `cluster: in-bom-1` with `region: in-bom-2`'}
---
name: us-iad-2 is in us-iad-2
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: us-iad-2}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: us-iad-2}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'Replace `cluster: us-iad-2` with `region: us-iad-2`'}
---
name: de-fra-2 is in de-fra-2
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: de-fra-2}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: de-fra-2}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'Replace `cluster: de-fra-2` with `region: de-fra-2`'}
---
name: both fields, in agreement
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: us-sea-1, region: us-sea}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: us-sea}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'Delete `cluster: us-sea-1`'}
---
name: both fields, in contradiction
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: de-fra-1, region: de-fra}
expected: unchanged
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: error, says: 'means `region: de-fra-2`, which contradicts `region: de-fra`'}
---
name: an unknown cluster
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: xx-new-1}
expected: unchanged
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: error, says: '--map regions:xx-new-1=<region>'}
---
name: a placeholder stays text
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: "${data.primary.id}"}
expected: unchanged
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: error, says: 'known for "${data.primary.id}"'}
---
name: an unknown cluster beside a region
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: xx-new-1, region: xx-new}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: xx-new}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: '`region: xx-new` replaces it'}
---
name: the observed region beats the table
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: us-east-1}
  status:
    atProvider: {cluster: us-east-1, region: us-east-9}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: us-east-9}
  status:
    atProvider: {region: us-east-9}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'region: us-east-9'}
  - {rule: storage-cluster, path: status.atProvider.cluster, severity: note, says: 'Delete'}
---
name: an observation of another cluster does not count
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: us-ord-1}
  status:
    atProvider: {cluster: us-east-1, region: us-east}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: us-ord}
  status:
    atProvider: {region: us-east}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'region: us-ord'}
  - {rule: storage-cluster, path: status.atProvider.cluster, severity: note, says: 'Delete'}
---
name: the status of an Object gains a region
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Object
  spec:
    forProvider: {cluster: xx-new-1, region: xx-new}
    initProvider: {cluster: us-mia-1}
  status:
    atProvider: {cluster: xx-new-1, region: ""}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Object
  spec:
    forProvider: {region: xx-new}
    initProvider: {region: us-mia}
  status:
    atProvider: {region: xx-new}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'Delete'}
  - {rule: storage-cluster, path: spec.initProvider.cluster, severity: note, says: 'region: us-mia'}
  - {rule: storage-cluster, path: status.atProvider.cluster, severity: note, says: 'region: xx-new'}
---
name: an empty cluster just goes
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: "", region: us-sea}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: us-sea}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'Delete `cluster: ""`'}
---
name: the entries of a Key pair up by bucket and cluster, not position
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Key
  spec:
    forProvider: {bucketAccess: [{bucketName: a, cluster: xx-1}, {bucketName: a, cluster: yy-1}]}
  status:
    atProvider: {bucketAccess: [{bucketName: a, cluster: yy-1, region: yy}, {bucketName: a, cluster: xx-1, region: xx}]}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Key
  spec:
    forProvider: {bucketAccess: [{bucketName: a, region: xx}, {bucketName: a, region: yy}]}
  status:
    atProvider: {bucketAccess: [{bucketName: a, region: yy}, {bucketName: a, region: xx}]}
findings:
  - {rule: key-cluster, path: "spec.forProvider.bucketAccess[0].cluster", severity: note, says: 'region: xx'}
  - {rule: key-cluster, path: "spec.forProvider.bucketAccess[1].cluster", severity: note, says: 'region: yy'}
  - {rule: key-cluster, path: "status.atProvider.bucketAccess[0].cluster", severity: note, says: 'Delete'}
  - {rule: key-cluster, path: "status.atProvider.bucketAccess[1].cluster", severity: note, says: 'Delete'}
---
name: one unknown entry blocks a Key
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Key
  spec:
    forProvider: {bucketAccess: [{bucketName: a, cluster: us-east-1}, {bucketName: b, cluster: xx-1}]}
  status:
    atProvider: {bucketAccess: [{bucketName: a, region: us-east}]}
expected: unchanged
findings:
  - {rule: key-cluster, path: "spec.forProvider.bucketAccess[1].cluster", severity: error, says: 'no region is known for xx-1'}
---
name: backward, a region is valid as it is
direction: backward
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: us-sea}
expected: unchanged
findings: []
---
name: us-sea-9 is in us-sea
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: us-sea-9}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: us-sea}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'with `region: us-sea`'}
---
name: us-iad-12 is in us-iad
input:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {cluster: us-iad-12}
expected:
  apiVersion: objectstorage.linode.upbound.io/v1alpha1
  kind: Bucket
  spec:
    forProvider: {region: us-iad}
findings:
  - {rule: storage-cluster, path: spec.forProvider.cluster, severity: note, says: 'with `region: us-iad`'}
