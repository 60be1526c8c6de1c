# Tomcat with its example applications, and a heap that is far larger than they need.
apiVersion: v1
kind: Service
metadata: {name: tomcat}
spec:
  selector: {app: tomcat}
  ports: [{name: http, port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: tomcat}
spec:
  selector: {matchLabels: {app: tomcat}}
  template:
    metadata: {labels: {app: tomcat}}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
      - name: tomcat
        image: localhost/tomcat:10
        command:
        - java
        - -Xmx768m
        - -Dcatalina.home=/tomcat
        - -cp
        - /tomcat/bin/bootstrap.jar:/tomcat/bin/tomcat-juli.jar
        - org.apache.catalina.startup.Bootstrap
        ports: [{name: http, containerPort: 8080}]
        readinessProbe: {httpGet: {path: /examples/, port: http}, periodSeconds: 2, timeoutSeconds: 2}
        resources:
          requests:
            cpu: 250m
            memory: 1Gi
          limits:
            cpu: "1"
            memory: 1Gi
