#!/usr/bin/env bash
# Sets up .venv if need be, then runs the tests. Further arguments go to pytest.
source "$(dirname "$0")/environment.sh"
use_environment .venv requirements.lock
exec .venv/bin/python -m pytest -q --numprocesses 2 --dist loadfile "$@"
