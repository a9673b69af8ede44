name: Wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]
  pull_request:
    paths: [".github/workflows/wheels.yml", "CMakeLists.txt", "cmake/**", "pyproject.toml"]

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04, platform: linux-64 }
          - { arch: aarch64, runner: ubuntu-24.04-arm, platform: linux-aarch64 }
    name: manylinux_2_28 ${{ matrix.arch }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Fetch the libraries' sources
        run: >-
          docker run --rm --volume "$PWD:/project" --workdir /project debian:12 sh -c
          'apt-get update -qq && apt-get install -qq --no-install-recommends dpkg-dev && cmake/fetch-sources build/sources'
      - uses: mamba-org/setup-micromamba@v3
      - name: Fetch GCC 16, which the manylinux image lacks
        run: >-
          micromamba create --yes --prefix build/gcc --override-channels --channel conda-forge
          gxx_impl_${{ matrix.platform }}=16 sysroot_${{ matrix.platform }}=2.28
      - name: Keep its folder out of the wheel's library path
        run: sed -i -E 's/-rpath [^ }]+//g' build/gcc/lib/gcc/*/*/specs
      - name: Build and test
        env:
          CIBW_ENVIRONMENT: >-
            CC=/project/build/gcc/bin/${{ matrix.arch }}-conda-linux-gnu-gcc
            CXX=/project/build/gcc/bin/${{ matrix.arch }}-conda-linux-gnu-g++
          CIBW_TEST_ENVIRONMENT: CXX=c++
        run: pipx run cibuildwheel==4.4.0 --archs ${{ matrix.arch }} --output-dir dist
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.arch }}
          path: dist/*.whl

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist/*.tar.gz
