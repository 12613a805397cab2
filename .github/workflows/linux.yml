name: Linux

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: linux-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: Tests, lints and interoperability
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 180
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
          # A long test builds the first release from its commit.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - run: ci/prepare-container.sh
      - run: .ci/run
      - name: The long runs
        if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
        run: cargo xtask test --full
