# Installed on top of environment.yml by `./dev package`.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pip
  - wheel
  - scikit-build-core>=0.11
  - rattler-build
  - patchelf
