name: Pull request
on: pull_request
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95.0
      - run: .ci/run
      - name: Check the dependencies for advisories
        run: |
          "$(scripts/conda cargo-deny)/cargo-deny" --locked check advisories
