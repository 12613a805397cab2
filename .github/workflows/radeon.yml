name: Radeon

# Only by hand: a pull request must never run on a self-hosted machine.
on:
  workflow_dispatch:
    inputs:
      sdk:
        description: The SDK for the runner's GPU; RDNA2 needs rocm-10.0 or hip-6.4
        type: choice
        options: [rocm-7.2, rocm-10.0, hip-6.4]

permissions: {}

concurrency:
  group: radeon

jobs:
  smoke:
    name: Smoke on the GPU
    runs-on: [self-hosted, windows, radeon]
    timeout-minutes: 120
    permissions:
      contents: read
    env:
      SDK: ${{ inputs.sdk }}
      ACCEPT_AMD_LICENCE: ${{ vars.ACCEPT_AMD_LICENCE }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: ci/radeon.sh "$SDK"
      - name: Keep the reports
        if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: smoke-${{ inputs.sdk }}
          path: target/stack/logs
