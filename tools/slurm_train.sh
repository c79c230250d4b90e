#!/usr/bin/env bash
# Train under Slurm, with the arguments and variables of mmdet's script.
# GPUS is the number of processes. With GPUS_PER_NODE=0 they run on CPUs.
set -euo pipefail

work_dir=${4:?usage: slurm_train.sh PARTITION JOB_NAME CONFIG WORK_DIR [flags of train.py]}
gpus=${GPUS:-8}
per_node=${GPUS_PER_NODE:-$((gpus < 8 ? gpus : 8))}
options=(--partition="$1" --job-name="$2" --ntasks="$gpus" --cpus-per-task="${CPUS_PER_TASK:-5}")
if ((per_node > 0)); then options+=(--gres="gpu:$per_node" --ntasks-per-node="$per_node"); fi

# SRUN_ARGS is split into words on purpose.
exec srun "${options[@]}" --kill-on-bad-exit=1 ${SRUN_ARGS:-} \
    "${PYTHON:-python}" -u "$(dirname "$0")/train.py" "$3" --work-dir="$work_dir" --launcher=slurm "${@:5}"
