name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    name: ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - system: linux
            runner: ubuntu-latest
            # Ubuntu 22.04, since a build needs the libraries that it was made with or later ones.
            container: buildpack-deps:jammy
            # The runner's own Pythons need a later C library, so setup-python must not find them.
            pythons: /opt/pythons
            jobs: deb tarball try-deb try-tarball
          - { system: windows, runner: windows-latest, jobs: windows try-windows }
          - { system: macos, runner: macos-latest, jobs: macos try-macos }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    env:
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        env:
          AGENT_TOOLSDIRECTORY: ${{ matrix.pythons }}
        with:
          python-version: "3.12"
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(python -c 'import explorer; print(explorer.__version__, end="")')"
      - name: Build, install, smoke-test and remove
        run: for job in ${{ matrix.jobs }}; do PYTHONPATH=packaging python -m installers "$job"; done
      - uses: actions/upload-artifact@v7
        with:
          name: installer-${{ matrix.system }}
          path: dist/
          if-no-files-found: error
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: screenshots-${{ matrix.system }}
          path: build/smoke/*/*/*.png

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: installer-*
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum checkpoint-explorer* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes --verify-tag ./*
