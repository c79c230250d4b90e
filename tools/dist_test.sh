#!/usr/bin/env bash
# Test in N processes a node; otherwise as dist_train.sh.
set -euo pipefail
source "$(dirname "$0")/_launch.sh"

checkpoint=${2:?usage: dist_test.sh CONFIG CHECKPOINT [N] [flags of test.py]}
config=$1
shift 2
processes=
if [[ ${1:-} =~ ^[0-9]+$ ]]; then processes=$1 && shift; fi
launch test.py "$processes" "$config" "$checkpoint" "$@"
