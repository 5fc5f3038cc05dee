name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  HOMESPUN_BUILD_CACHE: build/cache
  HOMEPAGE: ${{ github.server_url }}/${{ github.repository }}
  UPDATES: ${{ github.server_url }}/${{ github.repository }}/releases/latest/download

defaults:
  run:
    shell: bash

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: The tag is the app's version
        run: test "$GITHUB_REF_NAME" = "v$(python3 -c 'import desktop; print(desktop.__version__)')"

  # Each build ends with the self-test of the built app. The last step repeats it once installed.
  linux:
    needs: version
    strategy:
      matrix:
        edition: ["", --nvidia]
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm # its glibc sets the oldest Linux that the app runs on
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          generate-run-shell: false
      - run: python packaging/build.py ${{ matrix.edition }} --updates "$UPDATES" --homepage "$HOMEPAGE"
      - name: Install it and test it
        run: |
          apt-get install -y ./dist/*.deb
          xvfb-run -a homespun doctor --self-test tests/data/models/tiny-window-gguf/*.gguf
      - uses: actions/upload-artifact@v4
        with:
          name: linux${{ matrix.edition }}
          path: dist/*

  windows:
    needs: version
    strategy:
      matrix:
        edition: ["", --nvidia]
    runs-on: windows-2022
    env:
      VULKAN_VERSION: 1.4.341.1
      VULKAN_SDK: C:/VulkanSDK
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install NSIS and the Vulkan SDK
        shell: pwsh
        run: |
          choco install nsis --no-progress -y
          $version = $env:VULKAN_VERSION
          curl.exe -fsSL -o sdk.exe "https://sdk.lunarg.com/sdk/download/$version/windows/vulkansdk-windows-X64-$version.exe"
          Start-Process ./sdk.exe -Wait -ArgumentList "--root $env:VULKAN_SDK --accept-licenses --default-answer --confirm-command install"
      - uses: Jimver/cuda-toolkit@v0.2.30
        if: matrix.edition == '--nvidia'
        with:
          cuda: 13.0.2
          method: network
          sub-packages: '["nvcc", "crt", "nvvm", "nvptxcompiler", "cudart", "cublas", "cublas_dev", "nvml_dev", "thrust"]'
      - name: Build # not in bash, whose `link` is not the linker
        shell: pwsh
        run: python packaging/build.py ${{ matrix.edition }} --updates $env:UPDATES --homepage $env:HOMEPAGE
      - name: Install it and test it
        shell: pwsh
        run: |
          Start-Process (Get-Item dist/*.exe) -ArgumentList /S -Wait
          $model = Get-Item tests/data/models/tiny-window-gguf/*.gguf
          & "$env:LOCALAPPDATA/Programs/Homespun/homespun.exe" doctor --self-test $model
      - uses: actions/upload-artifact@v4
        with:
          name: windows${{ matrix.edition }}
          path: dist/*

  macos:
    needs: version
    strategy:
      matrix:
        system: [macos-15, macos-15-intel]
    runs-on: ${{ matrix.system }}
    env:
      HOMESPUN_SIGNING_IDENTITY: ${{ secrets.APPLE_SIGNING_IDENTITY }}
      APPLE_ID: ${{ secrets.APPLE_ID }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: apple-actions/import-codesign-certs@v5
        if: env.HOMESPUN_SIGNING_IDENTITY != ''
        with:
          p12-file-base64: ${{ secrets.APPLE_CERTIFICATE }}
          p12-password: ${{ secrets.APPLE_CERTIFICATE_PASSWORD }}
      - name: Sign in to the notary service
        if: env.APPLE_ID != ''
        env:
          TEAM: ${{ secrets.APPLE_TEAM_ID }}
          PASSWORD: ${{ secrets.APPLE_APP_PASSWORD }}
        run: |
          xcrun notarytool store-credentials homespun --apple-id "$APPLE_ID" --team-id "$TEAM" --password "$PASSWORD"
          echo HOMESPUN_NOTARY_PROFILE=homespun >> "$GITHUB_ENV"
      - run: python packaging/build.py --updates "$UPDATES" --homepage "$HOMEPAGE"
      - name: Install it and test it
        run: |
          hdiutil attach dist/*.dmg -mountpoint "$RUNNER_TEMP/image"
          ditto "$RUNNER_TEMP/image/Homespun.app" /Applications/Homespun.app
          /Applications/Homespun.app/Contents/MacOS/homespun doctor --self-test tests/data/models/tiny-window-gguf/*.gguf
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: dist/*

  publish:
    needs: [linux, windows, macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: python3 packaging/release_feed.py dist
      - name: Make a draft, which apps do not see until it is published
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes --verify-tag
