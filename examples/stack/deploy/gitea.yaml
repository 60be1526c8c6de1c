# Shaped like Gitea's own chart: one pod, Recreate, a claim for the repositories, migrations in an init container.
apiVersion: v1
kind: Service
metadata: {name: gitea}
spec:
  selector: {app: gitea}
  ports: [{name: http, port: 3000}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: gitea}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: gitea}
data:
  app.ini: |
    RUN_USER = git
    RUN_MODE = prod
    WORK_PATH = /data
    [server]
    HTTP_PORT = 3000
    ROOT_URL = http://gitea:3000/
    DISABLE_SSH = true
    OFFLINE_MODE = true
    [database]
    DB_TYPE = postgres
    HOST = postgres:5432
    NAME = gitea
    USER = app
    PASSWD = @PASSWORD@
    [security]
    INSTALL_LOCK = true
    SECRET_KEY = test-only
    [picture]
    DISABLE_GRAVATAR = true
    [cron.update_checker]
    ENABLED = false
    [actions]
    ENABLED = false
    [log]
    LEVEL = Info
    logger.router.MODE =
    logger.access.MODE = console
  init.sh: |
    set -e
    [ -s /data/app.ini ] || sed "s/@PASSWORD@/$PASSWORD/" /config/app.ini >/data/app.ini
    gitea -c /data/app.ini migrate
    gitea -c /data/app.ini admin user list --admin | grep -q root@ ||
      gitea -c /data/app.ini admin user create --admin --username boss --password "$PASSWORD" \
        --email root@example.invalid --must-change-password=false
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gitea}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app: gitea}}
  template:
    metadata: {labels: {app: gitea}}
    spec:
      initContainers:
      - name: own
        image: busybox:1.36
        command: [chown, "1000", /data]
        volumeMounts: [{name: data, mountPath: /data}]
      - name: migrate
        image: localhost/gitea:1.25.5
        command: [sh, /config/init.sh]
        securityContext: {runAsUser: 1000}
        envFrom: [{secretRef: {name: credentials}}]
        volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /config}]
      containers:
      - name: gitea
        image: localhost/gitea:1.25.5
        command: [gitea, -c, /data/app.ini, web]
        securityContext: {runAsUser: 1000}
        ports: [{name: http, containerPort: 3000}]
        readinessProbe: {httpGet: {path: /api/healthz, port: http}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 5}
        livenessProbe: {tcpSocket: {port: http}, initialDelaySeconds: 200, periodSeconds: 10, failureThreshold: 10}
        resources:
          requests:
            cpu: 150m
            memory: 2Gi
          limits:
            cpu: 900m
            memory: 2Gi
        volumeMounts: [{name: data, mountPath: /data}]
      volumes:
      - {name: data, persistentVolumeClaim: {claimName: gitea}}
      - {name: config, configMap: {name: gitea}}
