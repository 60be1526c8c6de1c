#!/usr/bin/env bash
# up.sh NAMESPACE: deploys the stack on the test cluster, and gives Gitea users, a repository and issues.
set -euo pipefail
HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
TOOLS=$HERE/../../tools
namespace=$1

volume() { # CLAIM: the test cluster has no provisioner, so each claim gets a folder on its node
  kubectl apply -f - <<END
apiVersion: v1
kind: PersistentVolume
metadata: {name: $namespace-$1}
spec:
  capacity: {storage: 2Gi}
  accessModes: [ReadWriteOnce]
  claimRef: {namespace: $namespace, name: $1}
  hostPath: {path: /var/lib/volumes/$namespace-$1, type: DirectoryOrCreate}
END
}

"$TOOLS/example-images.sh" postgres redis gitea jobs
kubectl get namespace "$namespace" &>/dev/null || kubectl create namespace "$namespace"
volume gitea
volume data-postgres-0
kubectl apply -n "$namespace" -k "$HERE/deploy"
for workload in statefulset/postgres deployment/{redis,gitea,worker,producer}; do
  kubectl rollout status -n "$namespace" "$workload" --timeout=300s
done
address=$(kubectl get service gitea -n "$namespace" -o 'jsonpath={.spec.clusterIP}')
"$TOOLS/cluster.sh" exec /usr/bin/python3 "$HERE/load/seed.py" "http://$address:3000"
