# `kubetrial serve` inside a cluster. docs/prefect.md gives the steps around this file.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubetrial
---
# What `sync` and `sweep` need. Add each experiment's own roles with `kubetrial rbac`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubetrial-serve
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list]
  - apiGroups:
      - kubetrial.dev
      - optimize.stormforge.io
      - redskyops.dev
      - redsky.carbonrelay.com
      - sagemaker.aws.amazon.com
    resources:
      - experiments
      - experiments/status
      - hostingdeployments
      - hostingdeployments/status
      - trials/status
    verbs: [list, patch]
  - apiGroups: [kubetrial.dev]
    resources: [trials]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubetrial-serve
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubetrial-serve}
subjects:
  - {kind: ServiceAccount, name: kubetrial, namespace: kubetrial}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: kubetrial
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 5Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kubetrial
spec:
  strategy: {type: Recreate}  # the volume holds SQLite databases
  selector:
    matchLabels: {app.kubernetes.io/name: kubetrial}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kubetrial}
    spec:
      serviceAccountName: kubetrial
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90  # for runs to restore what they have patched
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: serve
          image: kubetrial
          command: [kubetrial, serve, --host=0.0.0.0, --port=4200, --sync-every=30s]
          env:
            - {name: KUBETRIAL_HOME, value: /data}
            - {name: HOME, value: /data}
            - name: PREFECT_SERVER_API_AUTH_STRING
              valueFrom:
                secretKeyRef: {name: kubetrial, key: auth}
          ports:
            - {name: http, containerPort: 4200}
          readinessProbe:
            httpGet: {path: /api/health, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: kubetrial}
---
apiVersion: v1
kind: Service
metadata:
  name: kubetrial
spec:
  selector: {app.kubernetes.io/name: kubetrial}
  ports:
    - {name: http, port: 4200, targetPort: http}
