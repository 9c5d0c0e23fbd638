# Where ./dev sees an NVIDIA GPU, it builds the trainer by itself in this second environment. The
# trainer has no CUDA code of its own, so it needs only CUDA's headers.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler=2.0
  - binutils
  - libtorch=2.10.0=cuda129_mkl*
  - cuda-version=12.9
  - cuda-cudart-dev
  - cuda-crt-dev_linux-64
  - onednn=3.13=omp*
  - libhwy=1
  - libduckdb-devel>=0.10.3,<2
  - icu
  - nlohmann_json=3.12
  - zlib=1.3
