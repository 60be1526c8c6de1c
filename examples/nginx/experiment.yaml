# The cheapest nginx that still answers quickly under load. The file brings the application and its
# two namespaces with it; they are created for the run and removed afterwards.
apiVersion: kubetrial.dev/v1
kind: Experiment
metadata:
  name: nginx
spec:
  budget: 12
  replicas: 2
  namespaceSelector:
    matchLabels: {experiment: nginx}
  parameters:
    - {name: cpu, min: 50, max: 600, step: 10, baseline: 500}
    - {name: memory, min: 16, max: 256, baseline: 256}
    - {name: workers, min: 1, max: 8, baseline: 4}
  metrics:
    # A month at 17 a core and 3 a GiB.
    - name: cost
      minimize: true
      query: "{{ 17 * values.cpu / 1000 + 3 * values.memory / 1024 }}"
    - name: latency_ms
      minimize: true
      optimize: false
      max: 40
      type: log
      query: 'Time per request:\s+([\d.]+) \[ms\] \(mean\)'
  patches:
    - targetRef: {kind: Deployment, name: nginx}
      patch: |
        spec:
          template:
            spec:
              containers:
                - name: nginx
                  env:
                    - {name: WORKERS, value: "{{ values.workers }}"}
                  resources:
                    requests: {cpu: "{{ values.cpu }}m", memory: "{{ values.memory }}Mi"}
                    limits: {cpu: "{{ values.cpu }}m", memory: "{{ values.memory }}Mi"}
  trialTemplate:
    spec:
      jobTemplate:
        spec:
          template:
            spec:
              containers:
                - name: load
                  image: httpd:2.4  # for ApacheBench
                  command: [ab, -t, "4", -c, "8", -H, "Accept-Encoding: gzip", "http://nginx/"]
---
apiVersion: v1
kind: Namespace
metadata:
  name: kubetrial-nginx-1
  labels: {experiment: nginx}
---
apiVersion: v1
kind: Namespace
metadata:
  name: kubetrial-nginx-2
  labels: {experiment: nginx}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nginx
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
      server { listen 8080; root /tmp; }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nginx
spec:
  selector:
    matchLabels: {app: nginx}
  template:
    metadata:
      labels: {app: nginx}
    spec:
      securityContext: {runAsUser: 65534}
      containers:
        - name: nginx
          image: nginx:1.27
          command:
            - sh
            - -c
            - >-
              seq 4000 > /tmp/index.html &&
              exec nginx -e stderr -c /config/nginx.conf -g "daemon off; worker_processes $WORKERS;"
          env:
            - {name: WORKERS, value: "4"}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: 500m, memory: 256Mi}
          readinessProbe:
            httpGet: {port: 8080}
            periodSeconds: 1
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /config}
      volumes:
        - name: config
          configMap: {name: nginx}
---
apiVersion: v1
kind: Service
metadata:
  name: nginx
spec:
  selector: {app: nginx}
  ports:
    - {port: 80, targetPort: 8080}
