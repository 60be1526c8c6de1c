# At a fixed rate, pgbench counts from when a transaction was due, so falling behind shows as latency.
apiVersion: batch/v1
kind: Job
metadata:
  name: ledger-load
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 65534}
      containers:
        - name: pgbench
          image: postgres:15
          env:
            - {name: RATE, value: "20"}  # transactions a second
            - {name: DURATION, value: "30"}  # seconds
          command:
            - sh
            - -ec
            - |
              cd /tmp
              cat > statement.sql <<'SQL'
              \set account random(0, 99)
              BEGIN;
              SELECT day, sum(amount) FROM entries WHERE account = :account GROUP BY day ORDER BY day;
              INSERT INTO statements SELECT :account, sum(amount) FROM entries WHERE account = :account;
              COMMIT;
              SQL
              pgbench --no-vacuum --client=8 --rate="$RATE" --time="$DURATION" --random-seed=1 \
                --file=statement.sql --log postgresql://postgres@ledger/postgres
              cut -d' ' -f3 pgbench_log.* | sort -n |
                awk '{ micros[NR] = $1 } END { print "p95_ms=" micros[int(NR * 0.95 + 0.5)] / 1000 }'
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: 500m, memory: 64Mi}
