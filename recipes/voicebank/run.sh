#!/usr/bin/env bash
# From VoiceBank-DEMAND's folder to its usual table row. README.md, beside this file, has the steps.
#   recipes/voicebank/run.sh CORPUS WORK [FLAGS FOR TRAINING]
set -euo pipefail
if [ $# -lt 2 ]; then
  echo "Error: give the corpus's folder and a folder to work in." >&2
  exit 1
fi
here=$(dirname "$0") corpus=$1 work=$2 python=${PYTHON:-python}
for archive in "$corpus"/*.zip; do
  if [ -f "$archive" ] && [ ! -d "${archive%.zip}" ]; then
    "$python" -m zipfile -e "$archive" "${archive%.zip}.partial"
    mv "${archive%.zip}.partial" "${archive%.zip}"
  fi
done
mkdir -p "$work"
"$python" -m se_tf import-corpus --preset voicebank --from_dir "$corpus" --to_dir "$work/lists" \
  --overwrite | tee "$work/import.txt"
grep '^--' "$work/import.txt" >"$work/data.flags"
"$python" -m se_tf train --flagfile "$here/train.flags" --flagfile "$work/data.flags" \
  --checkpoint_dir "$work/run" "${@:3}"
"$python" "$here/row.py" "$work/run/report"
