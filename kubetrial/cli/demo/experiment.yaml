# Tunes how a small program loads rows into SQLite. It runs with no cluster.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sqlite
data:
  JOURNAL_MODE: delete
  CACHE_KIB: "2000"
---
apiVersion: kubetrial.dev/v1
kind: Experiment
metadata:
  name: demo
spec:
  budget: 12
  parameters:
    - {name: rows_per_commit, min: 1, max: 20000, baseline: 10}
    - {name: cache_kib, min: 64, max: 65536, baseline: 2000}
    - {name: journal_mode, values: [delete, truncate, wal], baseline: delete}
  metrics:
    - name: rows_per_second
      type: log
      query: "{.rowsPerSecond}"
    # Large batches load faster, but keep other writers waiting.
    - name: transaction_ms
      type: log
      query: "{.transactionMs}"
      minimize: true
      optimize: false
      max: 50
  patches:
    - targetRef: {kind: ConfigMap, name: sqlite}
      patch: |
        data:
          JOURNAL_MODE: "{{ values.journal_mode }}"
          CACHE_KIB: "{{ values.cache_kib }}"
  trialTemplate:
    spec:
      setupTasks:
        - name: database
          command: [python3, ingest.py]
      jobTemplate:
        spec:
          template:
            spec:
              containers:
                - name: load
                  image: python:3.11-slim
                  command: [python3, ingest.py, load]
                  envFrom:
                    - configMapRef: {name: sqlite}
