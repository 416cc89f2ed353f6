name: prepare
description: Makes room on a hosted runner, and fetches the locks that the plan job made.
runs:
  using: composite
  steps:
    - if: runner.environment == 'github-hosted'
      shell: bash
      run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc /usr/local/.ghcup /opt/hostedtoolcache
    - uses: actions/download-artifact@v5
      with:
        name: locks
        path: matrices/locks
