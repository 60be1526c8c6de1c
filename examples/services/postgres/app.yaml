apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ledger
spec:
  serviceName: ledger
  replicas: 1
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 65534}
      # Each pod starts from the same data, which anyone in the cluster may use with no password.
      initContainers:
        - name: initdb
          image: postgres:15
          command:
            - sh
            - -ec
            - |
              rm -rf /data/pg
              initdb -D /data/pg -U postgres --no-locale --no-sync
              echo "host all all all trust" >> /data/pg/pg_hba.conf
              postgres --single -D /data/pg -c fsync=off -c exit_on_error=on postgres <<'SQL'
              CREATE TABLE entries AS SELECT n / 2000 AS account, n % 365 AS day, (n % 9973 / 100.0)::numeric(8, 2) AS amount FROM generate_series(0, 199999) n
              CREATE INDEX ON entries (account)
              CREATE TABLE statements (account int, balance numeric, made timestamptz DEFAULT now())
              VACUUM ANALYZE
              SQL
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {cpu: "1", memory: 128Mi}
          volumeMounts:
            - {name: data, mountPath: /data}
      containers:
        - name: postgres
          image: postgres:15
          command: [postgres, -D, /data/pg, -h, "*", -k, /tmp]
          args: [-c, shared_buffers=64MB, -c, synchronous_commit=off]
          ports:
            - {name: postgres, containerPort: 5432}
          resources:
            requests: {cpu: 200m, memory: 2Gi}
            limits: {cpu: "1", memory: 2Gi}
          readinessProbe:
            exec:
              command: [pg_isready, -h, /tmp, -U, postgres]
            periodSeconds: 3
            timeoutSeconds: 10
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: ledger
spec:
  selector: {app: ledger}
  ports:
    - {name: postgres, port: 5432}
