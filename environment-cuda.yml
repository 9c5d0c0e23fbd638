# Where ./dev sees an NVIDIA GPU, it installs these in place of the CPU builds that the other
# environment files name. The trainer has no CUDA code of its own, so it needs only headers.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.10.0=cuda129_mkl*
  - cuda-version=12.9
  - cuda-cudart-dev
  - cuda-crt-dev_linux-64
