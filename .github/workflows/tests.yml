name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: tests-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # .ci/run wants Debian and root, and starts containers of its own.
    container:
      image: python:3.11-bookworm
      options: --privileged
      volumes: ["/mnt:/var/tmp", "/usr/local/lib/android:/spare/android", "/usr/share/dotnet:/spare/dotnet"]
    steps:
      - name: Make room, by removing the runner's own toolchains
        run: rm -rf /spare/*/*
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: .ci/run
