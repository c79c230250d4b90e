# Sourced by dist_train.sh and dist_test.sh.
# launch SCRIPT N ARGUMENTS...: run tools/SCRIPT in N processes on this node; N may be empty.
launch() {
    local tools script processes gpus
    tools=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
    script=$tools/$1 processes=$2
    shift 2
    if [[ -z ${PYTHON:-} ]]; then
        PYTHON=python
        # With no environment active, use the one that make built.
        if [[ -x $tools/../.venv/bin/python ]] &&
            ! python -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("mmdet"))' 2>/dev/null; then
            PYTHON=$tools/../.venv/bin/python
        fi
    fi
    gpus=$("$PYTHON" -c 'import torch; print(torch.cuda.device_count())')
    processes=${processes:-$((gpus > 0 ? gpus : 1))}
    if ((processes == 1 && ${NNODES:-1} == 1)); then
        exec "$PYTHON" "$script" "$@"
    fi
    if ((gpus == 0)); then
        local cores
        cores=$(getconf _NPROCESSORS_ONLN)
        export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((cores > processes ? cores / processes : 1))}
    fi
    exec "$PYTHON" -m torch.distributed.run \
        --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" --nproc_per_node="$processes" \
        --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
        "$script" "$@" --launcher pytorch
}
