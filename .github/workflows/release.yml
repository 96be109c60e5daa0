# A tag such as v0.1.0 builds the four archives, and drafts a release with them and their checksums.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        include:
          # In Debian 12, so that the programs need no glibc newer than 2.36.
          - { os: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { os: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { os: macos-15, container: "" }
          - { os: macos-15-intel, container: "" }
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - if: runner.os == 'macOS'
        run: |
          rustup toolchain install 1.95.0 --profile minimal
          rustup default 1.95.0
      - run: cargo xtask dist
      - name: Check that the archive runs, and has the tag's version
        run: |
          tar -xzf target/dist/*.tar.gz -C target/dist --strip-components=1
          for program in nightshift nightshift-voice; do
            found=$("target/dist/libexec/$program" --version)
            if [ "$found" != "$program ${GITHUB_REF_NAME#v}" ]; then
              echo "The tag is $GITHUB_REF_NAME, but the archive has $found. Correct the version, and tag again."
              exit 1
            fi
          done
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.os }}
          path: target/dist/*.tar.gz
          if-no-files-found: error

  release:
    needs: archive
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz > SHA256SUMS
      - name: Write the file by which the plugin finds and checks its helper
        run: |
          echo "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME" > release.txt
          cat SHA256SUMS >> release.txt
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes -- *.tar.gz SHA256SUMS release.txt
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
