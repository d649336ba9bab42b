#!/usr/bin/env bash
# Usage: clusters/install.sh VENV
# Installs this checkout in a virtual environment, with the CPU build of torch.
# PYTHON names the interpreter, and TORCH_INDEX_URL another build of torch.
set -euo pipefail
venv=$(realpath -m "${1:?usage: install.sh VENV}")
cd "$(dirname "$0")/.."

# Nodes that share a home folder take turns.
mkdir -p "$venv"
exec 9>"$venv/install.lock"
flock 9

if [ ! -x "$venv/bin/pip" ]; then
    python=${PYTHON:-$(command -v python3.11 || echo python3)}
    "$python" -c 'import sys; sys.version_info >= (3, 11) or sys.exit("fedvec needs Python 3.11 or newer")'
    "$python" -m venv "$venv"
fi
install=("$venv/bin/pip" install --quiet --constraint constraints.txt)
"${install[@]}" --index-url "${TORCH_INDEX_URL:-https://download.pytorch.org/whl/cpu}" --no-deps torch ||
    echo "Taking torch from pip's usual index instead." >&2
"${install[@]}" --editable .
