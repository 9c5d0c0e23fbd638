#!/usr/bin/env bash
# sbatch [--array=1-N] worker.sbatch JOIN_TOKEN_FILE [OPTION OF `lineal worker`...]
#
# The worker offers what Slurm gives the job. Options of sbatch override the lines below.
#SBATCH --job-name=lineal-worker
#SBATCH --nodes=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@60
#SBATCH --open-mode=append
set -euo pipefail

token=${1:?Name the file worker.join}
if [[ ! -s $token ]]; then
  echo "Waiting for the scheduler to write $token"
  until [[ -s $token ]]; do sleep 1; done
fi

options=(--cpus "$SLURM_CPUS_ON_NODE" --work-dir "${TMPDIR:-/tmp}/lineal-$UID")
megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_ON_NODE))}
((megabytes == 0)) || options+=(--memory-gb "$(awk "BEGIN { print $megabytes / 1024 }")")
# Slurm leaves this unset in a job without GPUs, and the node's GPUs are then other jobs'.
export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-}

lineal worker --token-file "$token" "${options[@]}" "${@:2}" &
daemon=$!

# The last job of an array has the array's own id, with which all of them would be requeued.
job=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}
# USR1 says that the time limit is near. Slurm sends TERM to the daemon itself.
trap 'kill "$daemon"; wait "$daemon"; scontrol requeue "$job"; exit' USR1
trap 'wait "$daemon"; exit' TERM
wait "$daemon"
