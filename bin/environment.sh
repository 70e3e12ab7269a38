# Sourced by the run-*.sh scripts. Moves to the repository's root and defines `use_environment`.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
  echo "Error: $1" >&2
  exit 1
}

find_python() {
  local name
  for name in ${PYTHON:-python3 python3.13 python3.12 python3.11 python}; do
    if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$name"
      return
    fi
  done
  fail "se_tf needs Python 3.11 or later. Install it, or set PYTHON to its path."
}

# use_environment FOLDER LOCK_FILE: installs the lock file and this checkout into FOLDER, unless
# that is done already. An install that was cut short, or a changed lock file, is done again.
use_environment() {
  local folder=$1 lock=$2 python wanted
  wanted="$PWD $(cksum <"$lock")"
  [ "$(cat "$folder/.installed" 2>/dev/null)" = "$wanted" ] && return
  python=$(find_python)
  local compiler=${CC:-cc}
  command -v "${compiler%% *}" >/dev/null ||
    fail "pesq is built from source, and there is no C compiler ($compiler). On Debian or Ubuntu: apt install build-essential"
  "$python" -c 'import os, sys, sysconfig; sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' ||
    fail "pesq is built from source, and Python's headers are missing. On Debian or Ubuntu: apt install python3-dev"
  echo "Installing $lock into $folder. This takes a few minutes, once." >&2
  "$python" -m venv "$folder" ||
    fail "Python cannot make a virtual environment. On Debian or Ubuntu: apt install python3-venv"
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps -r "$lock" -e .
  echo "$wanted" >"$folder/.installed"
}

# An empty environment, first on PATH, in the folder $work, which is removed on exit. Also sets
# $root to the checkout, and the array $pip to that environment's pip.
use_scratch_environment() {
  root=$PWD
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  "$(find_python)" -m venv "$work/venv"
  export PATH="$work/venv/bin:$PATH"
  pip=(python -m pip --quiet --disable-pip-version-check)
}

# NeMo and the speed benchmark's other peers, beside TensorFlow. pip resolves these, as the right
# PyTorch build differs from machine to machine.
use_nemo_environment() {
  [ -e .venv-nemo/.installed ] && return
  echo "Installing NeMo and the other peers into .venv-nemo. This takes several GB, once." >&2
  "$(find_python)" -m venv .venv-nemo
  .venv-nemo/bin/python -m pip install --quiet --disable-pip-version-check torch==2.13.0
  .venv-nemo/bin/python -m pip install --quiet --disable-pip-version-check \
    -e ".[nemo]" pytest torch==2.13.0 "nemo-toolkit[audio,asr]==3.0.0" \
    audiomentations==0.43.1 lhotse==1.33.0
  touch .venv-nemo/.installed
}
