resources:
  - deployment.yaml
  - service.yaml
configMapGenerator:
  - name: invoices-proxy
    files: [nginx.conf]
