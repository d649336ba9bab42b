#!/usr/bin/env bash
# Usage: clusters/start.sh head | clusters/start.sh worker HEAD_IP
# Starts Ray on a node. `ray up` runs this over SSH.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
export RAY_enable_autoscaler_v2=0 # version 2 does not start all of a fixed list of machines
port=6379

# Of this machine's addresses, take the one at which SSH reached it.
read -r _ _ address _ <<<"$SSH_CONNECTION"

# `ray down` stops only the head. A closed port there means that it has; a cut link times out instead.
stop_with_head() {
    local head=$1 raylet=$2
    while sleep 1 && kill -0 "$raylet"; do
        if [[ $(LC_ALL=C timeout 5 bash -c ': <"/dev/tcp/$0/$1"' "$head" $port 2>&1) == *refused* ]]; then
            exec ray stop --force
        fi
    done
}

ray stop --force
case ${1:-} in
head)
    ray start --head --node-ip-address="$address" --port=$port --dashboard-host=127.0.0.1 \
        --autoscaling-config="$HOME/ray_bootstrap_config.yaml"
    ;;
worker)
    ray start --address="$2:$port" --node-ip-address="$address"
    trap '' HUP
    stop_with_head "$2" "$(pgrep --newest --euid "$UID" --exact raylet)" </dev/null &>/dev/null &
    ;;
*)
    echo "usage: start.sh head | start.sh worker HEAD_IP" >&2
    exit 2
    ;;
esac
