apiVersion: v1
kind: Service
metadata: {name: postgres}
spec:
  selector: {app: postgres}
  ports: [{name: postgres, port: 5432}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: postgres}
data:
  start.sh: |
    set -e
    if [ ! -s $PGDATA/PG_VERSION ]; then
      echo "$PASSWORD" >/tmp/password
      initdb -U app -E UTF8 --locale=C -A md5 --pwfile=/tmp/password --no-sync
      echo 'host all all all md5' >>$PGDATA/pg_hba.conf
      printf 'create database gitea\ncreate database jobs\n' | postgres --single postgres
      postgres --single jobs <<END
    create table enqueued(n serial primary key, at timestamptz default now())
    create table started(n int, pod text, at timestamptz default now())
    create table done(n int, pod text, at timestamptz default now())
    create table mails(customer int, pod text, at timestamptz default now())
    END
    fi
    exec postgres -c listen_addresses='*' -c unix_socket_directories=/tmp -c password_encryption=md5 \
      -c log_statement=ddl -c log_lock_waits=on -c log_line_prefix='%m %h %d '
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  serviceName: postgres
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      initContainers:
      - name: own
        image: busybox:1.36
        command: [chown, "65534", /data]
        volumeMounts: [{name: data, mountPath: /data}]
      containers:
      - name: postgres
        image: postgres:15
        command: [sh, /config/start.sh]
        securityContext: {runAsUser: 65534}
        env: [{name: PGDATA, value: /data/pg}]
        envFrom: [{secretRef: {name: credentials}}]
        ports: [{name: postgres, containerPort: 5432}]
        readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 3}
        resources:
          requests: {cpu: 20m, memory: 1Gi}
          limits: {memory: 1Gi}
        volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: postgres}}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
