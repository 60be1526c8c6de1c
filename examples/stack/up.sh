#!/usr/bin/env bash
# up.sh NAMESPACE: deploys the stack on the test cluster, and gives Gitea users, a repository and issues.
set -euo pipefail
HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
TOOLS=$HERE/../../tools
namespace=$1

"$TOOLS/example-images.sh" postgres redis gitea jobs
kubectl get namespace "$namespace" &>/dev/null || kubectl create namespace "$namespace"
"$TOOLS/volume.sh" "$namespace" gitea data-postgres-0
kubectl apply -n "$namespace" -k "$HERE/deploy"
for workload in statefulset/postgres deployment/{redis,gitea,worker,producer}; do
  kubectl rollout status -n "$namespace" "$workload" --timeout=300s
done
address=$(kubectl get service gitea -n "$namespace" -o 'jsonpath={.spec.clusterIP}')
"$TOOLS/cluster.sh" exec /usr/bin/python3 "$HERE/load/seed.py" "http://$address:3000"
