apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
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
      gzip on;
      gzip_http_version 1.0;
      gzip_comp_level {{ .Values.gzip.level }};
      server { listen 8080; root /tmp; }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations: {gzip-level: {{ .Values.gzip.level | quote }}}  # so that a change restarts it
    spec:
      securityContext: {runAsUser: 65534}
      containers:
        - name: nginx
          image: nginx:1.27
          command:
            - sh
            - -c
            - >-
              seq -w 1000 | sed 's|.*|<li><a href="/items/&">Item &</a></li>|' > /tmp/index.html &&
              exec nginx -e stderr -c /config/nginx.conf -g "daemon off;"
          resources: {{ toJson .Values.resources }}
          readinessProbe:
            httpGet: {port: 8080}
            periodSeconds: 1
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /config}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: {{ .Release.Name }}}
  ports:
    - {port: 80, targetPort: 8080}
