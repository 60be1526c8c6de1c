# Its claim is made by the StatefulSet's controller, so Helm does not know of it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: database
spec:
  replicas: 0
  selector:
    matchLabels: {app: database}
  template:
    metadata:
      labels: {app: database}
    spec:
      containers:
        - {name: database, image: "busybox:1.36"}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Mi}
