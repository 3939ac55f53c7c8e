apiVersion: v2
name: linode-migrate
description: Carries a Crossplane cluster across the provider-linode CRD upgrade
type: application
version: 0.1.0
appVersion: 0.1.0
# matchConditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [crossplane, linode, migration]
