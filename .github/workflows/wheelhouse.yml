# docs/ci.md says what a repository needs for this.
name: wheelhouse

on:
  schedule:
    - cron: "17 14 * * *" # after PyTorch has uploaded its nightlies
  workflow_dispatch:
    inputs:
      cells:
        description: A nox keyword expression, such as "gfx90a and stable"
        default: nightly
        required: true
      keep-nightlies:
        description: Prune all but this many of each cell's nightlies

permissions: {}

concurrency: wheelhouse

defaults:
  run:
    shell: bash

env:
  KILN_COMPILE_CACHE: ${{ github.workspace }}/objects
  KILN_COMPILE_CACHE_SIZE: 1500MB # a repository's caches hold 10 GB together

jobs:
  plan:
    runs-on: ${{ vars.KILN_PLAN_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 120
    permissions:
      contents: read
    outputs:
      builds: ${{ steps.pending.outputs.builds }}
      shards: ${{ steps.pending.outputs.shards }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          ref: wheelhouse
          path: wheelhouse
          persist-credentials: false
      - id: pending
        env:
          CELLS: ${{ inputs.cells || vars.KILN_NIGHTLY_CELLS || 'nightly' }}
          CUDA_RUNNER: ${{ vars.KILN_CUDA_RUNNER || 'ubuntu-24.04' }}
          ROCM_RUNNER: ${{ vars.KILN_ROCM_RUNNER || 'kiln-rocm' }}
        run: |
          ./nox --list --json -k "build and ($CELLS)" |
            ./kiln pending --wheelhouse wheelhouse --cuda-runner "$CUDA_RUNNER" --rocm-runner "$ROCM_RUNNER"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: locks
          path: matrices/locks
          retention-days: 5

  shard:
    needs: plan
    if: ${{ !cancelled() && startsWith(needs.plan.outputs.shards, '[{') }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.shards) }}
    name: ${{ matrix.slug }}, shard ${{ matrix.index }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 360
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
      - uses: actions/cache/restore@v4
        with:
          path: objects
          key: objects-${{ matrix.objects }}-
      - timeout-minutes: 330
        env:
          CELL: ${{ matrix.id }}
          INDEX: ${{ matrix.index }}
          COUNT: ${{ matrix.count }}
        run: ./kiln shard "$CELL" --index "$INDEX" --count "$COUNT"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: objects-${{ matrix.slug }}@${{ matrix.index }}
          path: objects
          retention-days: 5

  build:
    needs: [plan, shard]
    if: ${{ !cancelled() && startsWith(needs.plan.outputs.builds, '[{') }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.builds) }}
    name: ${{ matrix.slug }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 360
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
      - uses: actions/cache/restore@v4
        with:
          path: objects
          key: objects-${{ matrix.objects }}-
      - if: matrix.count > 0
        uses: actions/download-artifact@v5
        with:
          pattern: objects-${{ matrix.slug }}@*
          merge-multiple: true
          path: objects
      - id: build
        timeout-minutes: 330
        env:
          CELL: ${{ matrix.id }}
        run: ./kiln build "$CELL"
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: objects
          key: objects-${{ matrix.objects }}-${{ matrix.slug }}-${{ github.run_id }}-${{ github.run_attempt }}
      - env:
          CELL: ${{ matrix.id }}
          REGISTRY: ghcr.io/${{ github.repository }}
          APPTAINER_DOCKER_USERNAME: ${{ github.actor }}
          APPTAINER_DOCKER_PASSWORD: ${{ secrets.GITHUB_TOKEN }}
        run: ./kiln publish "$CELL" --registry "$REGISTRY"
      - if: ${{ !cancelled() && steps.build.outcome == 'success' }} # even if the push failed
        uses: actions/upload-artifact@v4
        with:
          name: passed-${{ matrix.slug }}
          path: |
            dist
            !dist/*/image.sif
          retention-days: 5
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ matrix.slug }}
          path: dist/*/logs
          retention-days: 14

  publish:
    needs: [plan, build]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: write
      pages: write
      id-token: write
    environment: github-pages
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
      - uses: actions/checkout@v5
        with:
          ref: wheelhouse
          path: wheelhouse
      - uses: actions/download-artifact@v5
        with:
          pattern: passed-*
          merge-multiple: true
          path: dist
      - id: pages
        uses: actions/configure-pages@v5
      - if: hashFiles('dist/*/manifest.json') != '' || inputs.keep-nightlies != ''
        env:
          URL: ${{ steps.pages.outputs.base_url }}
          KEEP: ${{ inputs.keep-nightlies }}
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: |
          ./kiln publish --wheelhouse wheelhouse --url "$URL" --github-releases "$GITHUB_REPOSITORY" \
            ${KEEP:+--keep-nightlies "$KEEP"}
      - id: push
        if: ${{ !cancelled() && steps.pages.outcome == 'success' }} # even if a cell was refused
        working-directory: wheelhouse
        run: |
          git add --all
          git diff --cached --quiet ||
            git -c user.name=kernelkiln -c user.email= commit --message "Publish run $GITHUB_RUN_ID"
          git push
      - id: site
        if: ${{ !cancelled() && steps.push.outcome == 'success' }}
        uses: actions/upload-pages-artifact@v4
        with:
          path: wheelhouse
      - if: ${{ !cancelled() && steps.site.outcome == 'success' }}
        uses: actions/deploy-pages@v4
