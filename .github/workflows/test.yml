name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  HOMESPUN_BUILD_CACHE: ${{ github.workspace }}/build/cache

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        id: python
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: build/cache
          key: test-${{ matrix.system }}-${{ hashFiles('packaging/bootstrap/*.py', 'packaging/patches/*.patch') }}
      - name: Test, with the system packages that the launcher installs as root
        if: runner.os == 'Linux'
        run: sudo -E "${{ steps.python.outputs.python-path }}" launch.py --test
      - name: Test
        if: runner.os != 'Linux'
        run: python launch.py --test
