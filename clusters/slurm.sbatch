#!/usr/bin/env bash
# From the root of the checkout, on a disk that all nodes see:
#   sbatch --nodes=4 clusters/slurm.sbatch runs/large launch/100k.yaml [KEY=VALUE ...]
# If the folder already holds a run, that run is resumed. See docs/clusters.md.
#SBATCH --job-name=fedvec
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@120
set -euo pipefail
out=${1:?usage: sbatch clusters/slurm.sbatch OUT [FILE.yaml] [KEY=VALUE ...]}
shift

[ -x .venv/bin/fedvec ] || bash clusters/install.sh .venv
export PATH=$PWD/.venv/bin:$PATH
source clusters/environment.sh
unset RAY_ADDRESS
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN

# Short, because Ray's sockets go in it. Each node has its own.
scratch=$(mktemp -d /tmp/fedvec-XXXXXX)
head=
stop_ray() {
    scancel --quiet --signal=TERM "$SLURM_JOB_ID" || true # the workers: this job's steps, not this shell
    kill $head 2>/dev/null || true
    wait
}
trap stop_ray EXIT
trap 'exit 143' TERM

# Usage: ray_node FOLDER [OPTION ...]
# Runs Ray until SIGTERM, on free ports and within this job's share of the node.
ray_node() {
    folder=$1
    shift
    read -r cpus memory < <(python -c 'from fedvec.runtime import machine as m; print(m.cpus(), m.memory_bytes())')
    store=$((256 << 20))
    # With this file in its home, Ray does not probe for a cloud's metadata service.
    echo '{}' >"$folder/ray_bootstrap_config.yaml"
    HOME=$folder DASHBOARD_METRIC_PORT=0 ray start --block --temp-dir="$folder" \
        --num-cpus="$cpus" --memory=$((memory - store)) --object-store-memory=$store \
        --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 "$@" >/dev/null &
    trap 'kill $! 2>/dev/null || true; wait; rm -rf "$folder"' EXIT
    trap 'exit 0' TERM
    wait
}
export -f ray_node

# Ray's client server cannot be left out, and does not take 0 for a free port.
free_port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
ray_node "$scratch" --head --port=0 --ray-client-server-port="$free_port" --no-monitor --include-dashboard=false &
head=$!
until [ -s "$scratch/ray_current_cluster" ]; do
    kill -0 $head 2>/dev/null || { echo "Ray's head did not start." >&2; exit 1; }
    sleep 1
done
address=$(<"$scratch/ray_current_cluster")

workers=$((SLURM_JOB_NUM_NODES - 1))
if ((workers > 0)); then
    srun --nodes=$workers --ntasks=$workers --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$SLURMD_NODENAME" \
        --export=ALL --no-kill --kill-on-bad-exit=0 --wait=0 \
        bash -c 'ray_node "$(mktemp -d /tmp/fedvec-XXXXXX)" --address="$0"' "$address" &
    python - "$address" "$SLURM_JOB_NUM_NODES" <<'END'
import sys
from fedvec.runtime.cluster import ray_session, wait_for_nodes

with ray_session(sys.argv[1]):
    wait_for_nodes(int(sys.argv[2]), 300, print)
END
fi

if [ -e "$out/config.yaml" ]; then
    fedvec resume "$out" --address "$address" &
else
    fedvec run "$@" --out "$out" --address "$address" &
fi
driver=$!

# Slurm signals only this shell. A trapped signal ends `wait` early, so wait until the driver has gone.
trap 'kill -TERM $driver 2>/dev/null || true' TERM
while kill -0 $driver 2>/dev/null; do
    wait $driver || true
done
wait $driver
