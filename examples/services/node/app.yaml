apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
spec:
  replicas: 1
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 65534}
      containers:
        - name: storefront
          image: node:20
          command: [node, /app/server.js]
          envFrom:
            - configMapRef: {name: storefront-settings}
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {cpu: 250m, memory: 1Gi}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
          volumeMounts:
            - {name: source, mountPath: /app}
      volumes:
        - name: source
          configMap: {name: storefront-source}
---
apiVersion: v1
kind: Service
metadata:
  name: storefront
spec:
  selector: {app: storefront}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: storefront-settings
data:
  NODE_ENV: production
  NODE_OPTIONS: --max-old-space-size=768
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: storefront-source
data:
  server.js: |
    // Renders and compresses a category's page, from a catalogue that it keeps in the heap.
    const { createServer } = require('node:http');
    const { gzipSync } = require('node:zlib');

    const catalogue = Array.from({ length: 12000 }, (_, id) => ({
      id,
      name: `Product ${id.toString(36)}`,
      category: id % 50,
      price: ((id * 7919) % 10000) / 100,
    }));

    function render(category) {
      const rows = catalogue
        .filter((product) => product.category === category)
        .sort((a, b) => a.price - b.price)
        .map(({ id, name, price }) => `<li><a href="/p/${id}">${name}</a> ${price.toFixed(2)}</li>`);
      return gzipSync(`<!doctype html><ul>${rows.join('')}</ul>`);
    }

    createServer((request, response) => {
      const category = request.url.match(/^\/category\/(\d+)$/)?.[1];
      if (category === undefined) {
        return response.writeHead(request.url === '/healthz' ? 200 : 404).end();
      }
      response.writeHead(200, { 'Content-Type': 'text/html', 'Content-Encoding': 'gzip' });
      response.end(render(Number(category)));
    }).listen(8080);
    process.on('SIGTERM', () => process.exit());
