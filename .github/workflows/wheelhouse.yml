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

concurrency:
  group: wheelhouse
  queue: max # or a new run would cancel the one that waits

defaults:
  run:
    shell: bash

env:
  KILN_COMPILE_CACHE: ${{ github.workspace }}/objects
  REGISTRY: ghcr.io/${{ github.repository }} # for images, and for the kernels that later runs take

# A job that is run again sees the artifacts of earlier attempts, so each name has its attempt.
# Artifacts are downloaded side by side, so each of a kind is one archive with a name of its own.
jobs:
  plan:
    runs-on: ${{ vars.KILN_PLAN_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 120
    permissions:
      contents: read
    outputs:
      builds: ${{ steps.pending.outputs.builds }}
      shards: ${{ steps.pending.outputs.shards }}
      locks: locks@${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/checkout@v7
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
        uses: actions/upload-artifact@v7
        with:
          name: locks@${{ github.run_attempt }}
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
      packages: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
        with:
          locks: ${{ needs.plan.outputs.locks }}
      - timeout-minutes: 330
        env:
          CELL: ${{ matrix.id }}
          INDEX: ${{ matrix.index }}
          COUNT: ${{ matrix.count }}
          APPTAINER_DOCKER_USERNAME: ${{ github.actor }}
          APPTAINER_DOCKER_PASSWORD: ${{ secrets.GITHUB_TOKEN }}
        run: ./nox -s shard -- "$CELL" --index "$INDEX" --count "$COUNT" --kernels "oras://$REGISTRY"
      - name: Pack the objects that this shard compiled
        if: ${{ !cancelled() }}
        env:
          INDEX: ${{ matrix.index }}
        run: mkdir -p objects && tar -cf "$INDEX@$GITHUB_RUN_ATTEMPT.tar" objects
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: objects-${{ matrix.slug }}@${{ matrix.index }}@${{ github.run_attempt }}
          path: ${{ matrix.index }}@${{ github.run_attempt }}.tar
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
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # kiln's version counts the commits
          persist-credentials: false
      - uses: ./.github/actions/prepare
        with:
          locks: ${{ needs.plan.outputs.locks }}
      - uses: actions/download-artifact@v8
        with:
          pattern: objects-${{ matrix.slug }}@*
          merge-multiple: true
          path: shards
      - name: Unpack the objects of the shards and of earlier attempts, one archive at a time
        run: |
          mkdir -p shards
          find shards -name '*.tar' | while read -r archive; do
            tar -xf "$archive"
            rm "$archive"
          done
      - id: build
        timeout-minutes: 330
        env:
          CELL: ${{ matrix.id }}
          APPTAINER_DOCKER_USERNAME: ${{ github.actor }}
          APPTAINER_DOCKER_PASSWORD: ${{ secrets.GITHUB_TOKEN }}
        run: ./nox -s "build($CELL)" -- --kernels "oras://$REGISTRY"
      - env:
          CELL: ${{ matrix.id }}
          APPTAINER_DOCKER_USERNAME: ${{ github.actor }}
          APPTAINER_DOCKER_PASSWORD: ${{ secrets.GITHUB_TOKEN }}
        run: ./nox -s publish -- "$CELL" --registry "$REGISTRY" --with-kernels
      - id: pack
        if: ${{ !cancelled() && steps.build.outcome == 'success' }} # even if the push failed
        env:
          SLUG: ${{ matrix.slug }}
        run: tar --dereference --exclude image.sif --exclude "kernels/*.tar" -cf "$SLUG@$GITHUB_RUN_ATTEMPT.tar" "dist/$SLUG"
      - if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        uses: actions/upload-artifact@v7
        with:
          name: passed-${{ matrix.slug }}@${{ github.run_attempt }}
          path: ${{ matrix.slug }}@${{ github.run_attempt }}.tar
          retention-days: 5
      - name: Pack the objects, so that another attempt can go on from them
        if: failure()
        run: mkdir -p objects && tar -cf "build@$GITHUB_RUN_ATTEMPT.tar" objects
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: objects-${{ matrix.slug }}@build@${{ github.run_attempt }}
          path: build@${{ github.run_attempt }}.tar
          retention-days: 5
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: logs-${{ matrix.slug }}@${{ github.run_attempt }}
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
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
        with:
          locks: ${{ needs.plan.outputs.locks }}
      - uses: actions/checkout@v7
        with:
          ref: wheelhouse
          path: wheelhouse
      - uses: actions/download-artifact@v8
        with:
          pattern: passed-*
          merge-multiple: true
          path: passed
      - name: Unpack the last attempt in which each cell passed
        run: |
          mkdir -p passed
          find passed -name '*.tar' -printf '%f\n' | sort --version-sort | while read -r archive; do
            rm -rf "dist/${archive%@*}"
            tar -xf "passed/$archive"
            rm "passed/$archive"
          done
      - id: pages
        uses: actions/configure-pages@v6
      - if: hashFiles('dist/*/manifest.json') != '' || inputs.keep-nightlies != ''
        env:
          URL: ${{ steps.pages.outputs.base_url }}
          KEEP: ${{ inputs.keep-nightlies }}
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: |
          ./nox -s publish -- --wheelhouse wheelhouse --url "$URL" \
            --github-releases "$GITHUB_REPOSITORY" ${KEEP:+--keep-nightlies "$KEEP"}
      - id: push
        if: ${{ !cancelled() && steps.pages.outcome == 'success' }} # even if a cell was refused
        working-directory: wheelhouse
        run: |
          git add --all
          git diff --cached --quiet ||
            git -c user.name=kernelkiln -c user.email= commit --message "Publish run $GITHUB_RUN_ID"
          git push
      - id: site
        if: ${{ !cancelled() && steps.push.outcome == 'success' && hashFiles('wheelhouse/wheelhouse.json') != '' }}
        uses: actions/upload-pages-artifact@v5
        with:
          name: pages@${{ github.run_attempt }}
          path: wheelhouse
      - id: deploy
        if: ${{ !cancelled() && steps.site.outcome == 'success' }}
        uses: actions/deploy-pages@v5
        with:
          artifact_name: pages@${{ github.run_attempt }}
      # A deployment is named by main's commit, and a second of one name may report success and not
      # be served. Deploying again is reported to cure that.
      - id: served
        if: ${{ !cancelled() && steps.deploy.outcome == 'success' }}
        continue-on-error: true
        env:
          URL: ${{ steps.pages.outputs.base_url }}
        run: .github/served "$URL"
      - if: ${{ !cancelled() && steps.served.outcome == 'failure' }}
        uses: actions/deploy-pages@v5
        with:
          artifact_name: pages@${{ github.run_attempt }}
      - if: ${{ !cancelled() && steps.served.outcome == 'failure' }}
        env:
          URL: ${{ steps.pages.outputs.base_url }}
        run: .github/served "$URL"
