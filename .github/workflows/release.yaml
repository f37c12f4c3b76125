# Pushing a tag vX.Y.Z publishes the image to this repository's container registry, and the rest as a release.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    outputs:
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the workspace's version
        id: names
        run: |
          grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" >> "$GITHUB_OUTPUT"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  plugin:
    needs: check
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu, platform: linux_arm64}
          - {runner: macos-latest, target: aarch64-apple-darwin, platform: darwin_arm64}
          - {runner: macos-latest, target: x86_64-apple-darwin, platform: darwin_amd64}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
      - run: |
          rustup target add "$TARGET"
          cargo build --locked --release --package kubectl-catalog --target "$TARGET"
          tar -czf "kubectl-catalog_${GITHUB_REF_NAME#v}_$PLATFORM.tar.gz" LICENSE \
            -C "target/$TARGET/release" kubectl-catalog kubectl_complete-catalog
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: kubectl-catalog_*.tar.gz

  # The image contains the runner's glibc, so this job uses the same Ubuntu release as `publish`.
  image:
    needs: check
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, arch: amd64}
          - {runner: ubuntu-22.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.check.outputs.image }}-${{ matrix.arch }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - run: |
          cargo xtask dist --image-only
          docker load --input dist/service-catalog_*.oci.tar
          docker tag "service-catalog:${GITHUB_REF_NAME#v}" "$IMAGE"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker push "$IMAGE"

  publish:
    needs: [check, plugin, image]
    # This runner has the oldest glibc, so the plugin that it builds runs on the most machines.
    runs-on: ubuntu-22.04
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.check.outputs.image }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: |
          cargo xtask dist --image "$IMAGE" \
            --base-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx imagetools create --tag "$IMAGE" "$IMAGE-amd64" "$IMAGE-arm64"
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
