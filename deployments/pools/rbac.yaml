# The accounts of a Kubernetes work pool. `kubetrial-worker` is for Prefect's worker, which starts
# a Job for each attempt. Those Jobs run as `kubetrial`, which has no rights until you apply what
# `kubetrial rbac FILE --service-account kubetrial:kubetrial` prints for an experiment.
apiVersion: v1
kind: Namespace
metadata: {name: kubetrial}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kubetrial, namespace: kubetrial}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kubetrial-worker, namespace: kubetrial}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubetrial-worker, namespace: kubetrial}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods, events], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kubetrial-worker, namespace: kubetrial}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubetrial-worker}
subjects:
  - {kind: ServiceAccount, name: kubetrial-worker, namespace: kubetrial}
