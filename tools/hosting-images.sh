#!/usr/bin/env bash
# Loads what the hosting tests and example need into the running test cluster. Each image is busybox
# plus this machine's build of the real program, under the name that the product or example uses.
#
#   proxy      nginx with njs, as the official image has it, and the tests' tiny model server.
#   downloads  curl and the aws command, which fetch model data.
#   example    the scikit-learn server of examples/hosting, with its trained models.
#   embeddings the ONNX Runtime server of examples/embeddings, with its model from Hugging Face.
set -euo pipefail

ROOT=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
PYTHON=${PYTHON:-$ROOT/.venv/bin/python}
NJS=/usr/lib/nginx/modules/ngx_http_js_module.so
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT

image() { "$ROOT/tools/cluster.sh" image "$@"; }
need() { # FILE PACKAGE
  [[ -e $1 ]] || DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$2" >&2
}
ask() { "$PYTHON" -c "import os, sys, sysconfig; print($1)"; }
copy() { # FOLDER DESTINATION NAME...
  mkdir -p "$2"
  tar -C "$1" -c --exclude={site-packages,test,tests,'config-3*','*.opt-?.pyc'} "${@:3}" | tar -C "$2" -x
}

python_image() { # NAME [PATH...]: Python, with the packages in $WORK/python/site-packages
  local stdlib; stdlib=$(ask 'sysconfig.get_path("stdlib")')
  copy "$stdlib" "$WORK/python" .
  mapfile -t linked < <(find "$WORK/python" -name '*.so*' -exec ldd {} + 2>/dev/null |
    grep -o '=> /[^ ]*' | cut -c4- | grep -v "^$WORK" | sort -u)
  local interpreter; interpreter=$(ask 'os.path.realpath(sys.executable)')
  printf '#!/bin/sh\nPYTHONPATH=%s/site-packages exec %s "$@"\n' "$stdlib" "$interpreter" >"$WORK/python3"
  chmod +x "$WORK/python3"
  image "$1" "$interpreter" "$WORK/python=$stdlib" "$WORK/python3=/usr/bin/python3" \
    /usr/bin/env "${linked[@]}" "${@:2}"
}

proxy() {
  need "$NJS" libnginx-mod-http-js
  image docker.io/library/nginx:1.27 /usr/sbin/nginx "$NJS"
  image localhost/test-model:1 /usr/sbin/nginx "$NJS" "$ROOT/tests/hosting/model=/usr/local/bin"
}

downloads() {
  need /usr/bin/curl curl
  image docker.io/curlimages/curl:8.10.1 /usr/bin/curl
  "$(dirname "$PYTHON")/uv" pip install -q --python "$PYTHON" --compile-bytecode \
    --target "$WORK/python/site-packages" awscli
  printf '#!/bin/sh\nexec python3 -m awscli "$@"\n' >"$WORK/aws"
  chmod +x "$WORK/aws"
  python_image docker.io/amazon/aws-cli:2.17.0 "$WORK/aws=/usr/bin/aws"
}

example() {
  local packages; packages=$(ask 'sysconfig.get_path("platlib")')
  mapfile -t wanted < <(cd "$packages" &&
    ls -d {numpy,scipy,sklearn,scikit_learn,joblib,cloudpickle,narwhals,threadpoolctl}* 2>/dev/null)
  copy "$packages" "$WORK/python/site-packages" "${wanted[@]}"
  "$PYTHON" "$ROOT/examples/hosting/train.py" "$WORK/models" >&2
  python_image localhost/digits:1 "$WORK/models=/opt/models" \
    "$ROOT/examples/hosting/serve.py=/usr/local/bin/serve"
}

embeddings() {
  local packages=$WORK/python/site-packages example=$ROOT/examples/embeddings
  "$(dirname "$PYTHON")/uv" pip install -q --python "$PYTHON" --target "$packages" \
    --requirement "$example/requirements.txt"
  PYTHONPATH=$packages "$PYTHON" "$example/download.py" "$WORK/minilm" >&2
  python_image localhost/embeddings:1 "$WORK/minilm=/opt/models/minilm" \
    "$example/serve.py=/usr/local/bin/serve"
}

case ${1:-} in
  proxy | downloads | example | embeddings) "$1" ;;
  *) sed -n '2,/^set /s/^# \?//p' "${BASH_SOURCE[0]}" >&2; exit 2 ;;
esac
