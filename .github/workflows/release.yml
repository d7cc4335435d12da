# Builds the wheel and checks it. It publishes nothing: the wheel is kept as the run's artifact.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
      # Each PyTorch takes gigabytes, which the runner's own SDKs leave no room for.
      - run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - run: make wheel
      - run: .ci/install -k "release_wheel and not libtorch"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
          if-no-files-found: error
