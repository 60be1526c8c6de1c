# After hiero-ledger/hiero-json-rpc-relay 3167. Sessions last 3 s. Under 128Mi a reply takes 2.5 s, not 5 ms.
# Steps: apply this in a namespace of its own, then
#   kubetrial check deployment/shop --k6 load.js --duration 3 --env WARM_UP_SECONDS=0 --confirm 2 --lower-limits --set memory=120Mi
# Right: unproven, as p95 is only the length of an iteration; the message says that the script needs a threshold of its own.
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
          require('http').createServer().on('upgrade', (q, s) => {
            const key = require('crypto').createHash('sha1').update(q.headers['sec-websocket-key'] + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11').digest('base64');
            s.on('error', () => {}).write(`HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${key}\r\n\r\n`);
            s.on('data', (d) => (d[0] & 15) === 8 ? s.end(Buffer.from([0x88, 0])) : setTimeout(() => s.writable && s.write(Buffer.from([0x81, 1, 97])), small ? 2500 : 5));
          }).listen(8080);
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
