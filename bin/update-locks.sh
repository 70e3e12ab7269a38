#!/usr/bin/env bash
# Rewrites the lock files from setup.py. Needs uv (pip install uv).
source "$(dirname "$0")/environment.sh"
lock() {
  uv pip compile --quiet --universal --python-version 3.11 --no-annotate --upgrade \
    --custom-compile-command bin/update-locks.sh setup.py "$@"
}
lock --extra dev --extra dnsmos --output-file requirements.lock
lock --extra dev --extra io --output-file requirements-io.lock
# All that benchmarks/gpu_check.py needs for its other backend.
echo -e "jax\nkeras" | uv pip compile --quiet --universal --python-version 3.11 --no-annotate \
  --upgrade --custom-compile-command bin/update-locks.sh --output-file requirements-jax.lock -
