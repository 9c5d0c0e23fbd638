# What `./dev run` needs. environment-dev.yml adds what the tests and linters need.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler=2.0
  - cmake=4
  - ninja=1
  - ccache=4
  - mold=2
  - pkg-config
  - libtorch=2.10.0=cpu_mkl*
  - mkl=2025.3
  - onednn=3.13=omp*
  - libhwy=1
  - libgrpc=1.80
  - libprotobuf=6.33.5
  - libabseil=20260107
  - libsqlite>=3.52,<4
  - cli11=2
  - cpp-httplib=0.43
  - prometheus-cpp=1.3
  - openssl=3
  - nodejs=24
  - eigen=5
  - yaml-cpp=0.8
  - nlohmann_json=3.12
  - xxhash=0.8
  - zlib=1.3
  - python=3.12
