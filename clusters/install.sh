#!/usr/bin/env bash
# Usage: clusters/install.sh VENV [EXTRAS]
# Installs this checkout in a virtual environment.
# PYTHON names the interpreter, and TORCH_INDEX_URL an index with another build of torch, such as
# PyTorch's own for the CPU, which saves 3 GB of CUDA libraries on Linux.
set -euo pipefail
mkdir -p "${1:?usage: install.sh VENV [EXTRAS]}"
venv=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."
python=${PYTHON:-$(command -v python3.11 || echo python3)}
"$python" -c 'import sys; sys.version_info >= (3, 11) or sys.exit("fedvec needs Python 3.11 or newer")'

# Nodes that share a home folder take turns.
exec 9>"$venv/install.lock"
"$python" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'

[ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
install=("$venv/bin/pip" install --quiet --constraint constraints.txt)
[ -z "${TORCH_INDEX_URL:-}" ] || "${install[@]}" --index-url "$TORCH_INDEX_URL" --no-deps torch
"${install[@]}" --editable ".${2:-}"
