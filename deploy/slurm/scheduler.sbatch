#!/usr/bin/env bash
# sbatch scheduler.sbatch DATA_FOLDER [OPTION OF `lineal scheduler`...]
#
# DATA_FOLDER is on a file system that the workers share. They find the scheduler's node and port in
# its worker.join, also after a requeue.
#SBATCH --job-name=lineal-scheduler
#SBATCH --nodes=1
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=1-00:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@60
#SBATCH --open-mode=append
set -euo pipefail

export LINEAL_HOME=${1:?Name the data folder}
lineal scheduler --listen 0.0.0.0:0 "${@:2}" &
daemon=$!

# USR1 says that the time limit is near. Slurm sends TERM to the daemon itself.
trap 'kill "$daemon"; wait "$daemon"; scontrol requeue "$SLURM_JOB_ID"; exit' USR1
trap 'wait "$daemon"; exit' TERM
wait "$daemon"
