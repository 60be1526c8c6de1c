# Each service's load, for `kubetrial tune` and `kubetrial check` in this folder.
deployment/orders:
  k6: jvm/load.js
deployment/search:
  k6: go/load.js
deployment/storefront:
  k6: node/load.js
deployment/invoices:
  k6: gunicorn/load.js
statefulset/ledger:
  job: postgres/load.yaml
