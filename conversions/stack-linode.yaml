# yaml-language-server: $schema=pack.schema.json
# The archived Linode stack, to provider-linode. docs/rule-packs.md describes the format.
formatVersion: 1
name: stack-linode

kinds:
  Instance: {group: linode.stack.crossplane.io, version: v1alpha1, kind: Instance, plural: instances}
  Provider: {group: linode.stack.crossplane.io, version: v1alpha1, kind: Provider, plural: providers}

# The new kinds have no namespace, so each name becomes NAMESPACE.NAME. A namespace holds no dot, so none collide.
rules:
  - id: stack-instance
    kinds: [Instance]
    why: the stack is archived
    rebuild:
      apiVersion: instance.linode.upbound.io/v1alpha1
      kind: Instance
      identity: {from: status.id, noun: Linode, decision: new-linode}
      fields:
        - {to: metadata.name, from: [metadata.name], prefix: [metadata.namespace], required: true}
        - {to: spec.forProvider.label, from: [spec.label, status.label]}
        - {to: spec.forProvider.region, from: [spec.region], required: true}
        - {to: spec.forProvider.type, from: [spec.type], required: true}
        - {to: spec.forProvider.image, from: [spec.image], createOnly: true}
        - {to: spec.forProvider.authorizedUsers, from: [spec.authorizedUsers], createOnly: true}
        - {to: spec.forProvider.booted, from: [spec.status], values: {running: true, offline: false}}
        # Written out, because the old default retains and the new one deletes.
        - to: spec.deletionPolicy
          from: [spec.reclaimPolicy]
          values: {Delete: Delete, Retain: Orphan}
          default: Orphan
        - to: spec.providerConfigRef.name
          from: [spec.providerRef.name]
          prefix: [spec.providerRef.namespace, metadata.namespace]
          required: true
        - {to: spec.writeConnectionSecretToRef.name, from: [spec.writeConnectionSecretToRef.name]}
        - to: spec.writeConnectionSecretToRef.namespace
          from: [metadata.namespace]
          when: spec.writeConnectionSecretToRef.name
      drops: [spec.claimRef, spec.classRef, spec.providerRef]

  - id: stack-provider
    kinds: [Provider]
    why: the stack is archived
    rebuild:
      apiVersion: linode.upbound.io/v1beta1
      kind: ProviderConfig
      fields:
        - {to: metadata.name, from: [metadata.name], prefix: [metadata.namespace], required: true}
        - {to: spec.credentials.source, default: Secret}
        - {to: spec.credentials.secretRef.namespace, from: [metadata.namespace], required: true}
        - {to: spec.credentials.secretRef.name, from: [spec.credentialsSecretRef.name], required: true}
        - {to: spec.credentials.secretRef.key, from: [spec.credentialsSecretRef.key], required: true}
      drops: [spec.credentialsSecretRef.optional]
      warning:
        message: The Secret holds a bare token, and provider-linode reads JSON.
        fix: 'Change the value in the Secret to {"token": "THE TOKEN"}.'
