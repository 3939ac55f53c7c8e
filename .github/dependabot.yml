version: 2
updates:
  - package-ecosystem: cargo
    directory: /
    schedule: {interval: weekly}
    groups:
      compatible: {update-types: [minor, patch]}
  - package-ecosystem: gomod
    directory: /tests/provider
    schedule: {interval: monthly}
    # The tests' provider has to stay on the crossplane-runtime that provider-linode uses.
    ignore:
      - dependency-name: github.com/crossplane/crossplane-runtime
  - package-ecosystem: github-actions
    directory: /
    schedule: {interval: monthly}
  - package-ecosystem: docker
    directory: /
    schedule: {interval: monthly}
