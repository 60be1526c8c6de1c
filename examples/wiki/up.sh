#!/usr/bin/env bash
# up.sh NAMESPACE: deploys MediaWiki and MariaDB on the test cluster.
set -euo pipefail
HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
namespace=$1

"$HERE/../../tools/example-images.sh" mariadb mediawiki
kubectl get namespace "$namespace" &>/dev/null || kubectl create namespace "$namespace"
"$HERE/../../tools/volume.sh" "$namespace" wiki data-mariadb-0
kubectl apply -n "$namespace" -f "$HERE/app.yaml"
kubectl rollout status -n "$namespace" deployment/wiki --timeout=300s
