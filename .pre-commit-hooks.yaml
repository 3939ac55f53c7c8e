# Both hooks take the whole directory, because a change to one file can make a patch of another.
# They render with the helm, and the kustomize or kubectl, that are on PATH.
- id: linode-migrate-check
  name: Check for old provider-linode forms
  entry: linode-migrate check
  args: [.]
  language: rust
  pass_filenames: false
  types: [text]

- id: linode-migrate-convert
  name: Convert old provider-linode forms
  entry: linode-migrate convert --write
  args: [.]
  language: rust
  pass_filenames: false
  types: [text]
