#!/usr/bin/env bash
# Sets up .venv if need be, then trains and scores the demo. Further flags go to se_tf.train.
source "$(dirname "$0")/environment.sh"
use_environment .venv requirements.lock
exec .venv/bin/python -m se_tf.train --flagfile data/demo.flags "$@"
