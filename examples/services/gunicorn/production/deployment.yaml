apiVersion: apps/v1
kind: Deployment
metadata:
  name: invoices
spec:
  template:
    spec:
      containers:
        - name: invoices
          args: [--workers=12, --preload, "--bind=:8000", "invoices:app"]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {cpu: 500m, memory: 512Mi}
