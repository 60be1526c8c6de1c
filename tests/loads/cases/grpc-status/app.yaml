# After grafana/k6 3164. Under 128Mi every gRPC call ends RESOURCE_EXHAUSTED. The script has no check().
# Steps: apply this in a namespace of its own, then
#   kubetrial check deployment/shop --k6 load.js --max-latency 9000 --duration 3 --env WARM_UP_SECONDS=0 --confirm 2 --lower-limits --set memory=120Mi
# Right: the change does not hold, as with HTTP 503.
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
          require('http2').createServer().on('stream', (s) => setTimeout(() => {
            if (s.destroyed) return;
            s.respond({ ':status': 200, 'content-type': 'application/grpc' }, { waitForTrailers: true });
            s.on('error', () => {}).on('wantTrailers', () => s.sendTrailers({ 'grpc-status': small ? 8 : 0 })).resume().end(Buffer.alloc(5));
          }, 0)).listen(8080);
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
  ports: [{name: grpc, port: 8080}]
