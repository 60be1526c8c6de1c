apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      terminationGracePeriodSeconds: 60 # lets running jobs finish
      containers:
      - name: worker
        image: localhost/jobs:1
        workingDir: /app
        command: [python3, -m, celery, -A, tasks, worker, --concurrency=4, --loglevel=INFO]
        securityContext: {runAsUser: 1000}
        envFrom: [{secretRef: {name: credentials}}]
        resources:
          requests: {cpu: 50m, memory: 1Gi}
          limits: {cpu: 500m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: producer}
spec:
  selector: {matchLabels: {app: producer}}
  template:
    metadata: {labels: {app: producer}}
    spec:
      terminationGracePeriodSeconds: 1
      initContainers:
      - name: wait
        image: busybox:1.36
        command: [sh, -c, "until nc postgres 5432 </dev/null && echo quit | nc redis 6379; do sleep 1; done"]
      containers:
      - name: producer
        image: localhost/jobs:1
        workingDir: /app
        command: [python3, producer.py]
        envFrom: [{secretRef: {name: credentials}}]
        resources:
          requests: {cpu: 10m, memory: 96Mi}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: digest}
spec:
  schedule: "*/5 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          containers:
          - name: digest
            image: localhost/jobs:1
            workingDir: /app
            command: [python3, digest.py]
            envFrom: [{secretRef: {name: credentials}}]
            resources:
              requests: {cpu: 50m, memory: 1Gi}
              limits: {cpu: 500m, memory: 1Gi}
