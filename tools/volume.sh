#!/usr/bin/env bash
# volume.sh NAMESPACE CLAIM...: the test cluster has no provisioner, so each claim gets a folder on its node.
set -euo pipefail
namespace=$1
for claim in "${@:2}"; do
  kubectl apply -f - <<END
apiVersion: v1
kind: PersistentVolume
metadata: {name: $namespace-$claim}
spec:
  capacity: {storage: 2Gi}
  accessModes: [ReadWriteOnce]
  claimRef: {namespace: $namespace, name: $claim}
  hostPath: {path: /var/lib/volumes/$namespace-$claim, type: DirectoryOrCreate}
END
done
