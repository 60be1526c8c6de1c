resources:
  - ../base
  - autoscaler.yaml
  - disruption-budget.yaml
patches:
  - path: deployment.yaml
