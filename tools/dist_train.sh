#!/usr/bin/env bash
# Train in N processes a node. Without N: on every GPU, or on the CPU where there is none.
# Reads NNODES, NODE_RANK, MASTER_ADDR and PORT as mmdet's script does, and PYTHON.
set -euo pipefail
source "$(dirname "$0")/_launch.sh"

config=${1:?usage: dist_train.sh CONFIG [N] [flags of train.py]}
shift
processes=
if [[ ${1:-} =~ ^[0-9]+$ ]]; then processes=$1 && shift; fi
launch train.py "$processes" "$config" "$@"
