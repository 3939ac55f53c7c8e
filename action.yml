name: linode-migrate check
description: Fails if the repository holds old provider-linode forms, and marks each in the pull request
inputs:
  path:
    description: The directory or file to check
    default: .
  decisions:
    description: A file with table entries and accepted decisions
    default: ""
  exclude:
    description: Patterns to leave out, one on each line
    default: ""
runs:
  using: composite
  steps:
    - name: Build linode-migrate, unless it is on PATH
      shell: bash
      run: |
        command -v linode-migrate && exit
        rustup toolchain install 1.95.0 --profile minimal --no-self-update
        cargo +1.95.0 install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/linode-migrate"
        echo "$RUNNER_TEMP/linode-migrate/bin" >>"$GITHUB_PATH"
    - name: Build the renderers that are not on PATH
      shell: bash
      run: |
        export GOBIN=$RUNNER_TEMP/renderers
        command -v helm || go install helm.sh/helm/v3/cmd/helm@v3.19.0
        command -v kustomize || command -v kubectl || go install sigs.k8s.io/kustomize/kustomize/v5@v5.7.1
        echo "$GOBIN" >>"$GITHUB_PATH"
    - name: Check
      shell: bash
      env:
        CHECKED: ${{ inputs.path }}
        DECISIONS: ${{ inputs.decisions }}
        EXCLUDE: ${{ inputs.exclude }}
      run: |
        options=(${DECISIONS:+"--decisions=$DECISIONS"})
        while IFS= read -r pattern; do
          options+=(${pattern:+"--exclude=$pattern"})
        done <<<"$EXCLUDE"
        linode-migrate check --format github "${options[@]}" -- "$CHECKED"
