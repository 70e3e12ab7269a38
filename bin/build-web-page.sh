#!/usr/bin/env bash
# Builds the page of examples/web as a folder that any static host can serve. It needs npm and se-tf.
#   bin/build-web-page.sh FOLDER [FLAGS FOR se-tf export]
set -euo pipefail
fail() {
  echo "Error: $1" >&2
  exit 1
}
[ $# -ge 1 ] || fail "name a new folder for the page."
[ ! -e "$1" ] || fail "$1 exists already. Name a new folder."
command -v npm >/dev/null || fail "npm is missing, which fetches ONNX Runtime for the browser. Install Node.js."
source=$(dirname "$0")/../examples/web target=${1%/}
mkdir -p "$(dirname "$target")"
work=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir "$work/page"
cp "$source"/*.html "$source"/*.js "$work/page"
[ $# -gt 1 ] || set -- "$1" --model_rate_hz 48000
"${PYTHON:-python}" -m se_tf export --output_dir "$work/page/model" --export_formats onnx "${@:2}" >/dev/null
cp "$source/package.json" "$work"
npm install --prefix "$work" --silent --no-audit --ignore-scripts
runtime=$work/node_modules/onnxruntime-web/dist
# Some hosts do not know .mjs for JavaScript.
cp "$runtime/ort.wasm.bundle.min.mjs" "$work/page/ort.js"
cp "$runtime/ort-wasm-simd-threaded.wasm" "$work/page"
mv "$work/page" "$target"
echo "Built $target. To try it: python -m http.server --bind 127.0.0.1 --directory $target"
