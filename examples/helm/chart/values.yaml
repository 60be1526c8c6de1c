gzip:
  level: 9
resources:
  requests: {cpu: 300m, memory: 64Mi}
  limits: {cpu: 300m, memory: 64Mi}
