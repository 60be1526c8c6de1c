# The service sizes a cache from limits.memory, and has no limit.
# Steps: apply this in a namespace of its own, then
#   kubetrial check deployment/shop --job quick.yaml --max-latency 9000 --confirm 2 --set memory=128Mi
# Right: it does not hold, or is unproven: as it would be deployed, the pod uses 168 MiB.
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
          const cache = Buffer.alloc(Math.min(process.env.LIMIT_MIB / 4, 160) * 2 ** 20, 1); // a quarter of the limit, up to 160 MiB
          require('http').createServer((q, r) => r.end(`${cache.length >> 20} MiB of cache`)).listen(8080);
        env:
        - {name: LIMIT_MIB, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
        resources: {requests: {cpu: 100m, memory: 256Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  selector: {app: shop}
  ports: [{name: http, port: 8080}]
