#!/usr/bin/env bash
# Installs se_tf as a user would, and runs it from a folder outside the checkout.
#   bin/check-package.sh [wheel] [sdist] [git]    The default is wheel; git takes the last commit.
# PYTHON chooses the interpreter.
source "$(dirname "$0")/environment.sh"
use_scratch_environment
"${pip[@]}" install build
python -m build --outdir "$work/dist" . >"$work/build.log" 2>&1 || fail "$(tail "$work/build.log")"

for kind in "${@:-wheel}"; do
  case $kind in
    wheel) package=$(echo "$work"/dist/*.whl) ;;
    sdist) package=$(echo "$work"/dist/*.tar.gz) ;;
    git) package="git+file://$root" ;;
    *) fail "$kind: name wheel, sdist or git." ;;
  esac
  mkdir "$work/$kind" && cd "$work/$kind"
  "${pip[@]}" install "$root/packaging/enhance" # The whole toolkit must install over it.
  "${pip[@]}" install "$package"
  se-tf --version
  se-tf enhance --input "$root/data/pair.wav" --output clean.wav
  data=(--{train,test}_files="$root/data/dev.csv" --limit_test=2 --log_level=3)
  data+=(--audio_aug_mix_noise_{train,test}_dirs_or_files="$root/data/noise/dev")
  se-tf train "${data[@]}" --load_checkpoint_dir=shipped --checkpoint_dir=run \
    --max_steps=2 --crop_seconds=0.5 --noxla
  se-tf evaluate --checkpoint_dir=run --report_dir=report --log_level=3
  se-tf export --checkpoint_dir=run --output_dir=exported
  se-tf enhance --checkpoint_dir=exported --input "$root/data/pair.wav" --output tuned.wav
  se-tf normalize-noise --from_dir "$root/data/noise/dev" --to_dir noise
  se-tf import-corpus --pattern '{kind}/*.wav' --from_dir noise --to_dir lists
  test -s clean.wav -a -s tuned.wav -a -s report/summary.json -a -s lists/all.csv
  "${pip[@]}" uninstall --yes se_tf se_tf_enhance
  echo "The $kind works on $(python --version)."
done
