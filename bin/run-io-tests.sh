#!/usr/bin/env bash
# Runs the tensorflow-io tests on TensorFlow 2.16, in an environment of its own.
source "$(dirname "$0")/environment.sh"
PYTHON=${PYTHON:-python3 python3.12 python3.11}
"$(find_python)" -c 'import sys; sys.exit(sys.version_info >= (3, 13))' ||
  fail "TensorFlow 2.16 needs Python 3.11 or 3.12. Set PYTHON to one of them."
use_environment .venv-io requirements-io.lock
exec .venv-io/bin/python -m pytest -q -m tfio tests/corpus/test_tfio.py "$@"
