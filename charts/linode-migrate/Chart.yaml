apiVersion: v2
name: linode-migrate
description: Carries a Crossplane cluster across the provider-linode CRD upgrade
type: application
version: 0.2.0
appVersion: 0.2.0
# matchConditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [crossplane, linode, migration]
