apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    note: {{ printf "%s %v" (kindOf .Values.note) .Values.note | quote }}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: busybox:1.36
          command: [sh, -c, 'echo "size=$SIZE" > /tmp/index.html; exec httpd -f -p 8080 -h /tmp']
          env:
            - {name: SIZE, value: "{{ add .Values.size .Values.offset }}"}
          resources:
            requests: {cpu: 20m}
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {port: 80, targetPort: 8080}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: kept-by-helm
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Mi}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hook
  annotations: {helm.sh/hook: pre-install}
{{- if .Values.failingHook }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: post-install}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: migrate, image: "busybox:1.36", command: ["false"]}
{{- end }}
