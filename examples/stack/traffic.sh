#!/usr/bin/env bash
# traffic.sh NAMESPACE SECONDS: developers use the real Gitea for that long, which fills its access log.
set -euo pipefail
HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")

address=$(kubectl get service gitea -n "$1" -o 'jsonpath={.spec.clusterIP}')
"$HERE/../../tools/cluster.sh" exec k6 run --quiet --no-usage-report --no-summary \
  --env "BASE_URL=http://$address:3000" --env "LENGTH=$2s" --env PER_SECOND=4 "$HERE/load/gitea.js"
