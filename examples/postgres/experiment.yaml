# The cheapest PostgreSQL that keeps up with 30 transactions a second. The file brings a throwaway
# database and its namespace with it; they are created for the run and removed afterwards.
apiVersion: kubetrial.dev/v1
kind: Experiment
metadata:
  name: postgres
spec:
  budget: 15
  parameters:
    - {name: cpu, min: 30, max: 600, step: 10, baseline: 500}
    - {name: memory, min: 48, max: 512, step: 16, baseline: 512}
    - {name: shared_buffers, min: 8, max: 256, step: 8, baseline: 128}
  constraints:
    - name: buffers-leave-half-the-memory
      sum:
        isUpperBound: true
        bound: 0
        parameters: [{name: shared_buffers, weight: 2}, {name: memory, weight: -1}]
  metrics:
    # A month at 17 a core and 3 a GiB.
    - name: cost
      minimize: true
      query: "{{ 17 * values.cpu / 1000 + 3 * values.memory / 1024 }}"
    # At a set rate, pgbench counts from when a transaction was due, so falling behind shows.
    - name: latency_ms
      minimize: true
      optimize: false
      max: 100
      type: log
      query: 'latency average = (\S+) ms'
  patches:
    - targetRef: {kind: StatefulSet, name: postgres}
      patch: |
        spec:
          template:
            spec:
              containers:
                - name: postgres
                  env:
                    - {name: SHARED_BUFFERS, value: "{{ values.shared_buffers }}MB"}
                  resources:
                    requests: {cpu: "{{ values.cpu }}m", memory: "{{ values.memory }}Mi"}
                    limits: {cpu: "{{ values.cpu }}m", memory: "{{ values.memory }}Mi"}
  trialTemplate:
    metadata:
      namespace: kubetrial-postgres
    spec:
      jobTemplate:
        spec:
          template:
            spec:
              initContainers:
                - name: fill
                  image: postgres:15
                  command: [pgbench, --initialize, --scale=4, "postgresql://postgres@postgres/postgres"]
              containers:
                - name: load
                  image: postgres:15
                  command: [pgbench, -c4, --rate=30, --time=15, "postgresql://postgres@postgres/postgres"]
                  resources:
                    requests: {cpu: 100m}
---
apiVersion: v1
kind: Namespace
metadata:
  name: kubetrial-postgres
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      securityContext: {runAsUser: 65534}
      # Each trial starts from an empty database, which anyone in the cluster may use.
      initContainers:
        - name: initdb
          image: postgres:15
          command:
            - sh
            - -c
            - >-
              initdb -D /data/pg -U postgres --no-locale --no-sync &&
              echo "host all all all trust" >> /data/pg/pg_hba.conf
          volumeMounts:
            - {name: data, mountPath: /data}
      containers:
        - name: postgres
          image: postgres:15
          command: [postgres, -D, /data/pg, -h, "*", -k, /tmp, -c, shared_buffers=$(SHARED_BUFFERS)]
          env:
            - {name: SHARED_BUFFERS, value: 128MB}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: 500m, memory: 512Mi}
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
  name: postgres
spec:
  selector: {app: postgres}
  ports:
    - port: 5432
