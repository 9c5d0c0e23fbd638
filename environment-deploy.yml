# For `./dev deploy-check`, in an environment of its own. Slurm and systemd come from Debian.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - etcd
  - kubernetes-client
  - kubernetes-server
  - prometheus
  - shellcheck
