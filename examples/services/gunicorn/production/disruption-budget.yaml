apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: invoices
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: invoices}
