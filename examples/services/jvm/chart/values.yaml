image: localhost/orders:1
replicaCount: 1

javaOptions:
  - -Xms768m
  - -Xmx768m
  - -XX:+UseG1GC
  - -XX:+AlwaysPreTouch

resources:
  requests:
    cpu: 200m
    memory: 1Gi
  limits:
    cpu: "1"
    memory: 1Gi
