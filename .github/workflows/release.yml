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
      - run: rustup default 1.95.0
      - run: .ci/run

  build:
    needs: test
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
      - name: Build the image, and take the binary from it
        run: |
          docker build --tag "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH" .
          docker cp "$(docker create "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"):/linode-migrate" .
          mkdir completions
          for shell in bash zsh fish; do ./linode-migrate completions "$shell" >"completions/linode-migrate.$shell"; done
          tar -czf "linode-migrate-$GITHUB_REF_NAME-linux-$ARCH.tar.gz" linode-migrate completions LICENSE
      - name: Push the image
        env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$PASSWORD"
          docker push "$IMAGE:${GITHUB_REF_NAME#v}-$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: linux-${{ matrix.arch }}
          path: "*.tar.gz"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - name: Publish the image's index and the chart
        env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          version=${GITHUB_REF_NAME#v}
          docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$PASSWORD"
          helm registry login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$PASSWORD"
          docker buildx imagetools create --tag "$IMAGE:$version" "$IMAGE:$version-amd64" "$IMAGE:$version-arm64"
          yq --inplace '.image.repository = strenv(IMAGE)' charts/linode-migrate/values.yaml
          helm package charts/linode-migrate --destination dist
          helm push "dist/linode-migrate-$version.tgz" "$CHARTS"
      - name: Publish the binaries
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum ./*.tar.gz ./*.tgz >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" dist/* --generate-notes
