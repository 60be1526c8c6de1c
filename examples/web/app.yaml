# A web server that asks for far more than it needs, to try `kubetrial tune` on.
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  nginx.conf: |
    pid /tmp/nginx.pid;
    events {}
    http {
      access_log off;
      client_body_temp_path /tmp/body;
      fastcgi_temp_path /tmp/fastcgi;
      proxy_temp_path /tmp/proxy;
      scgi_temp_path /tmp/scgi;
      uwsgi_temp_path /tmp/uwsgi;
      server {
        listen 8080;
        root /tmp;
        sub_filter 7 seven;  # work for each request, as a template engine would have
        sub_filter_once off;
        location = /healthz { return 200; }
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      securityContext: {runAsUser: 65534}
      containers:
        - name: web
          image: nginx:1.27
          command:
            - sh
            - -c
            - seq 4000 > /tmp/index.html && exec nginx -e stderr -c /config/nginx.conf -g "daemon off;"
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: 250m, memory: 256Mi}
          readinessProbe:
            httpGet: {port: http, path: /healthz}
            periodSeconds: 1
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /config}
      volumes:
        - name: config
          configMap: {name: web}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {port: 80, targetPort: http}
