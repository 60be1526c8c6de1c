# After Locust's examples/custom_shape/stages.py. The shape has 3 users for 60 s and then 60 for 120 s.
# Under 128Mi the service sheds all over 30 requests a second.
# Steps: apply this in a namespace of its own, then
#   kubetrial check deployment/shop --locust locustfile.py --max-latency 9000 --duration 3 --env WARM_UP_SECONDS=0 --confirm 2 --lower-limits --set memory=120Mi
# Right: the shape is squeezed into the run, as k6's stages are, and the change does not hold.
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
          let n = 0; setInterval(() => (n = 0), 1000); // when small, it serves 30 requests a second and no more
          require('http').createServer((q, r) => r.writeHead(small && ++n > 30 ? 503 : 200).end()).listen(8080);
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
