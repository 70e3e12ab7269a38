#!/usr/bin/env bash
# Compares a model with a shipped one on every dev set. It may ship only if it is worse on none.
#   recipes/shipped/judge.sh shipped runs/core runs/judged PAIRS...
# Each PAIRS is a folder that holds clean/ and noisy/, as se-tf mix writes them.
set -euo pipefail
shipped=$1 candidate=$2 reports=$3
worse=0
for pairs in "${@:4}"; do
  folder=$reports/$(basename "$pairs")
  for side in shipped candidate; do
    se-tf evaluate --clean_dir "$pairs/clean" --noisy_dir "$pairs/noisy" --log_level 2 \
      --checkpoint_dir "${!side}" --report_dir "$folder/$side" --metrics pesq,estoi,si_sdr >/dev/null
  done
  verdict=$(se-tf compare "$folder/shipped" "$folder/candidate" | tail -1)
  echo "$verdict"
  [[ ${verdict,,} != *worse* ]] || worse=1
done
exit $worse
