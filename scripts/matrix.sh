#!/usr/bin/env bash
# Runs `kata verify` and the tracer's tests on each PYTHON_TORCH pair given, such as 3.11_2.6.
# conda-forge has CPU-only builds of every supported torch; pip's Linux wheels are gigabytes each.
set -euo pipefail
cd "$(dirname "$0")/.."
command -v micromamba >/dev/null || { echo "make matrix needs micromamba on PATH." >&2; exit 2; }

status=0
results=()
for pair in "$@"; do
    prefix="$PWD/.matrix/$pair"
    [ -d "$prefix" ] || micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge \
        "python=${pair%_*}" "pytorch-cpu=${pair#*_}" numpy pip
    python="$prefix/bin/python"
    "$python" -m pip install --quiet -e . captum hypothesis ipython
    versions=$("$python" -c 'import platform, torch
print("Python", platform.python_version(), "torch", torch.__version__)')
    echo "== $versions"
    if "$python" -m autograd_katas verify && "$python" -m pytest -q tests/tracing; then
        results+=("passed  $versions")
    else
        results+=("FAILED  $versions")
        status=1
    fi
done
printf '%s\n' "${results[@]}"
exit $status
