apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
spec:
  replicas: 4
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 65534}
      containers:
        - name: search
          image: localhost/search:1
          command: [/search]
          env:
            - {name: GOMAXPROCS, value: "8"}
            - {name: GOMEMLIMIT, value: 230MiB}
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: 60m, memory: 256Mi}
            limits: {memory: 256Mi}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
---
apiVersion: v1
kind: Service
metadata:
  name: search
spec:
  selector: {app: search}
  ports:
    - {name: http, port: 80, targetPort: http}
