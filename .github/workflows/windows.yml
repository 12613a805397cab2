name: Windows

on:
  push:
    branches: [main]
    paths-ignore: ["**.md"]
  pull_request:
    paths-ignore: ["**.md"]
  workflow_dispatch:

permissions: {}

concurrency:
  group: windows-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: Tests
    runs-on: windows-2025
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: rustup default 1.95
      - run: cargo xtask test --install-tools

  build:
    name: ${{ matrix.sdk }} with ZLUDA from source
    runs-on: windows-2025
    timeout-minutes: 360
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        # AMD's installer needs its licence accepted, and a fork's pull request gets no variables.
        sdk: ${{ fromJSON(vars.ACCEPT_AMD_LICENCE == 'yes' && '["rocm-7.2", "hip-6.4"]' || '["rocm-7.2"]') }}
    env:
      SDK: ${{ matrix.sdk }}
      ACCEPT_AMD_LICENCE: ${{ vars.ACCEPT_AMD_LICENCE }}
      SCCACHE_DIR: ${{ github.workspace }}\target\sccache
      # The workspace's drive has room, and the user's has little.
      SHIMFORGE_CACHE: ${{ github.workspace }}\target\cache
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - name: Say what is skipped
        if: vars.ACCEPT_AMD_LICENCE != 'yes'
        run: echo "::notice::hip-6.4 is skipped, since ACCEPT_AMD_LICENCE is not yes"
      - uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: target/sccache
          key: sccache-${{ matrix.sdk }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: sccache-${{ matrix.sdk }}-
      - name: Install Rust and sccache
        run: |
          rustup default 1.96
          cargo install sccache@0.14.0 --locked --no-default-features
      - run: ci/windows.sh "$SDK"
      - name: Keep what was compiled, even of a failed build
        if: always() && github.event_name != 'pull_request'
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: target/sccache
          key: sccache-${{ matrix.sdk }}-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Keep ZLUDA, to be pinned for a release with patches
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: zluda-${{ matrix.sdk }}
          path: target/zluda-*.zip
      - name: Keep the logs
        if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: logs-${{ matrix.sdk }}
          path: |
            target/stack/logs
            target/stack/manifest.json
            target/shimforge/logs
