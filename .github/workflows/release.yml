name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

# The repository's settings say where to publish: the variables REGISTRY (a host), REGISTRY_PATH and
# REGISTRY_USER, and the secret REGISTRY_PASSWORD.
env:
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_USER: ${{ vars.REGISTRY_USER }}
  IMAGE: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}/linode-migrate
  CHARTS: oci://${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}/charts

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: The tag matches the versions
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" charts/linode-migrate/Chart.yaml
          grep -Fx "appVersion: $version" charts/linode-migrate/Chart.yaml
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95.0
      - run: .ci/run

  desktop:
    strategy:
      matrix:
        include:
          - {runner: macos-15, platform: macos-arm64}
          - {runner: macos-15-intel, platform: macos-amd64}
          - {runner: windows-2025, platform: windows-amd64, ending: .exe}
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      PLATFORM: ${{ matrix.platform }}
      BINARY: linode-migrate${{ matrix.ending }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - run: rustup default 1.95.0
      - run: cargo build --locked --profile dist
      - name: It converts a manifest
        run: '"target/dist/$BINARY" convert - <tests/cluster/fixtures/shop.yaml | grep MySQLv2'
      - run: tar -czf "linode-migrate-$GITHUB_REF_NAME-$PLATFORM.tar.gz" LICENSE -C target/dist "$BINARY"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: "*.tar.gz"

  publish:
    needs: [test, desktop]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95.0
      - name: Log in
        env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$PASSWORD"
          helm registry login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$PASSWORD"
      - name: Publish the image
        run: scripts/image --arch amd64 --arch arm64 "$IMAGE"
      - name: Publish the chart
        run: |
          yq --inplace '.image.repository = strenv(IMAGE)' charts/linode-migrate/values.yaml
          helm package charts/linode-migrate --destination dist
          helm push dist/linode-migrate-*.tgz "$CHARTS"
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Pack the binaries
        run: |
          mkdir completions
          for shell in bash zsh fish; do
            target/image/amd64/linode-migrate completions "$shell" >"completions/linode-migrate.$shell"
          done
          for arch in amd64 arm64; do
            tar -czf "dist/linode-migrate-$GITHUB_REF_NAME-linux-$arch.tar.gz" completions -C "target/image/$arch" linode-migrate LICENSE
          done
          (cd dist && sha256sum ./*.tar.gz ./*.tgz >SHA256SUMS)
      - name: Publish the binaries
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --generate-notes
