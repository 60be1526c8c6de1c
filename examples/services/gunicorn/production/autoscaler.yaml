apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: invoices
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: invoices}
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
