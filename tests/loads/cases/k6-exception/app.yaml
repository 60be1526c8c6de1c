# After grafana/k6 6480. Under 128Mi the service answers 200 without the data, so every iteration throws.
# Steps: apply this in a namespace of its own, then
#   kubetrial check deployment/shop --k6 load.js --duration 5 --max-latency 9000 --confirm 2 --lower-limits --set memory=120Mi
# Right: the change does not hold, as an iteration that throws is an error.
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: shop
        image: node:20
        command:
        - node
        - -e
        - |
          const small = process.env.LIMIT_MIB < 128; // stands for a service that is short of memory
          require('http').createServer((q, r) => r.end(small ? '{"error":"no room"}' : '{"pizza":{"name":"a","ingredients":[1]}}')).listen(8080);
        env:
        - {name: LIMIT_MIB, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
        resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {cpu: 500m, memory: 256Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  selector: {app: shop}
  ports: [{name: http, port: 8080}]
