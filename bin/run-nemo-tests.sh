#!/usr/bin/env bash
# Compares both paper-size networks with NVIDIA NeMo's, in an environment of its own (several GB).
source "$(dirname "$0")/environment.sh"
use_nemo_environment
exec .venv-nemo/bin/python -m pytest -q -s -m nemo tests/models/test_nemo.py "$@"
