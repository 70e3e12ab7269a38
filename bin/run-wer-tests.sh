#!/usr/bin/env bash
# Tests --metrics wer with openai/whisper-tiny and wav2vec2, in an environment that has PyTorch.
source "$(dirname "$0")/environment.sh"
use_environment .venv-wer requirements.lock
# pip resolves these, as the right PyTorch build differs from machine to machine.
.venv-wer/bin/python -m pip install --quiet --disable-pip-version-check torch==2.13.0 -e ".[wer]"
exec .venv-wer/bin/python -m pytest -q -m wer tests/scoring/test_word_errors.py "$@"
