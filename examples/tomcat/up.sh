#!/usr/bin/env bash
# up.sh NAMESPACE: deploys Tomcat on the test cluster.
set -euo pipefail
HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
namespace=$1

"$HERE/../../tools/example-images.sh" tomcat
kubectl get namespace "$namespace" &>/dev/null || kubectl create namespace "$namespace"
kubectl apply -n "$namespace" -f "$HERE/app.yaml"
kubectl rollout status -n "$namespace" deployment/tomcat --timeout=300s
