name: Windows

on:
  push:
    branches: [main]
  pull_request:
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
        sdk: [rocm-7.2, hip-6.4]
    env:
      SDK: ${{ matrix.sdk }}
      ACCEPT_AMD_LICENCE: ${{ vars.ACCEPT_AMD_LICENCE }}
      SCCACHE_DIR: ${{ github.workspace }}\target\sccache
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: target/sccache
          key: sccache-${{ matrix.sdk }}-${{ hashFiles('toolchain.toml', 'vendor/zluda-patches/*') }}
          restore-keys: sccache-${{ matrix.sdk }}-
      - name: Install Rust and sccache
        run: |
          rustup default 1.95
          cargo install sccache --locked --no-default-features
      - run: ci/windows.sh "$SDK"
      - name: Keep the logs
        if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: logs-${{ matrix.sdk }}
          path: |
            target/stack/logs
            target/stack/manifest.json
            target/shimforge/logs
