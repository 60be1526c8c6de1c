apiVersion: apps/v1
kind: Deployment
metadata:
  name: invoices
spec:
  selector:
    matchLabels: {app: invoices}
  template:
    metadata:
      labels: {app: invoices}
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 65534}
      containers:
        - name: invoices
          image: localhost/invoices:1
          workingDir: /app
          command: [gunicorn]
          args: [--workers=2, --preload, "--bind=:8000", "invoices:app"]
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          readinessProbe:
            httpGet: {path: /healthz, port: 8000}
            periodSeconds: 2
        - name: proxy
          image: nginx:1.27
          command: [nginx, -e, stderr, -c, /etc/proxy/nginx.conf, -g, daemon off;]
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {cpu: 200m, memory: 64Mi}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
          volumeMounts:
            - {name: proxy, mountPath: /etc/proxy}
      volumes:
        - name: proxy
          configMap: {name: invoices-proxy}
