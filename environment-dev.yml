# Installed on top of environment.yml by `./dev test`, `lint`, `bench` and `exec`.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gtest
  - clang-tools=22
  - clang-22
  - buf
  - grpcurl
  - ruff
  - mypy
  - pytest
  - pytest-xdist
  - pytorch=2.10.0=cpu_mkl*
  - transformers=5
  - accelerate
  - peft
  - lightning
  - fastai
  - safetensors
  - grpcio=1.80
  - protobuf=6.33.5
  - pandas
  - pandas-stubs
  - types-protobuf
  - tqdm
  - psutil
  - matplotlib-base
