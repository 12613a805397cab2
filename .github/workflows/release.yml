name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

concurrency:
  group: release-${{ github.ref }}

env:
  ACCEPT_AMD_LICENCE: ${{ vars.ACCEPT_AMD_LICENCE }}

# No job here uses a cache, so nothing that an earlier run left can reach a release.
jobs:
  build:
    name: Build and sign for ${{ matrix.sdk }}
    # A fork has no key to sign with.
    if: vars.RELEASE_PUBLIC_KEY != ''
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    environment: release
    timeout-minutes: 90
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        # AMD's installer needs its licence accepted, and a fork's pull request gets no variables.
        sdk: ${{ fromJSON(vars.ACCEPT_AMD_LICENCE == 'yes' && '["rocm-7.2", "hip-6.4"]' || '["rocm-7.2"]') }}
    env:
      SDK: ${{ matrix.sdk }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - run: ci/prepare-container.sh
      - name: Say what is skipped
        if: vars.ACCEPT_AMD_LICENCE != 'yes'
        run: echo "::notice::hip-6.4 is skipped, since ACCEPT_AMD_LICENCE is not yes"
      - name: Compile everything, without the secrets
        run: ci/release.sh build "$SDK" "$GITHUB_REF_NAME"
      - name: Sign
        run: ci/release.sh sign "$SDK"
        env:
          SHIMFORGE_SIGNING_KEY: ${{ secrets.SIGNING_KEY }}
          SHIMFORGE_KEY_PASSWORD: ${{ secrets.SIGNING_KEY_PASSWORD }}
          SHIMFORGE_CERTIFICATE_PASSWORD: ${{ secrets.CERTIFICATE_PASSWORD }}
          CERTIFICATE_BASE64: ${{ secrets.CERTIFICATE_BASE64 }}
          TIMESTAMP_URL: ${{ vars.TIMESTAMP_URL }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: release-${{ matrix.sdk }}
          path: target/stack/shimforge-*
          if-no-files-found: error

  rebuild:
    name: Rebuild for ${{ matrix.sdk }} on another machine
    needs: build
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 90
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        # AMD's installer needs its licence accepted, and a fork's pull request gets no variables.
        sdk: ${{ fromJSON(vars.ACCEPT_AMD_LICENCE == 'yes' && '["rocm-7.2", "hip-6.4"]' || '["rocm-7.2"]') }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@d7c9bd84e824b79d2af72a2d4196c7f4300d3476 # v3.0.0
        with:
          init-shell: none
      - run: ci/prepare-container.sh
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: release-${{ matrix.sdk }}
          path: target/download
      - run: ci/release.sh rebuild target/download/*.zip "$PUBLIC_KEY"
        env:
          PUBLIC_KEY: ${{ vars.RELEASE_PUBLIC_KEY }}
          TZ: Pacific/Auckland

  publish:
    name: Attest and publish
    needs: rebuild
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write # to create the release
      id-token: write # for the attestation's certificate
      attestations: write # to store the attestation
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: release-*
          path: release
          merge-multiple: true
      - uses: actions/attest-build-provenance@977bb373ede98d70efdf65b84cb5f73e068dcc2a # v3.0.0
        with:
          subject-path: release/*.zip
      - run: gh release create "$GITHUB_REF_NAME" release/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
