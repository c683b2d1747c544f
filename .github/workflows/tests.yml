name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    # Debian, as root, so that .ci/system-packages can install what the tests need.
    container:
      image: python:3.11-bookworm
      options: --init --shm-size 4g
    env:
      # The CUDA builds of torch would fill the runner's disk.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/system-packages cmake iproute2
      # RLKIT_DATA is not set, so the tests that need the text tasks' data skip.
      - run: .ci/run
