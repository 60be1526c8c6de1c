# What a chart's CPU and compression level buy in latency and bandwidth. Each trial installs the
# chart and a Prometheus in a namespace made for the run, and removes both.
apiVersion: kubetrial.dev/v1
kind: Experiment
metadata:
  name: helm
spec:
  budget: 12
  namespaceTemplate:
    metadata: {generateName: kubetrial-helm-}
  parameters:
    - {name: cpu, min: 50, max: 400, step: 10, baseline: 300}
    - {name: gzip_level, min: 1, max: 9, baseline: 9}
  metrics:
    # A month at 17 a core.
    - name: cost
      minimize: true
      query: "{{ 17 * values.cpu / 1000 }}"
    - name: latency_ms
      minimize: true
      type: prometheus
      query: '1000 * load_latency_seconds{instance="{{ trial.name }}"}'
    - name: page_kib
      minimize: true
      type: prometheus
      query: 'load_page_bytes{instance="{{ trial.name }}"} / 1024'
  trialTemplate:
    spec:
      setupTasks:
        - name: monitoring
          args: [prometheus, $(MODE)]
        - name: site
          helmChart: ./chart
          helmValues:
            - {name: gzip.level, value: "{{ values.gzip_level }}"}
            - {name: resources.requests.cpu, value: "{{ values.cpu }}m"}
            - {name: resources.limits.cpu, value: "{{ values.cpu }}m"}
      jobTemplate:
        spec:
          template:
            spec:
              containers:
                - name: load
                  image: httpd:2.4  # for ApacheBench, which also does the push
                  command:
                    - sh
                    - -ec
                    - |
                      ab -t 5 -c 8 -H "Accept-Encoding: gzip" http://site/ > /tmp/result
                      awk '/^Time per request.*\(mean\)/ { print "load_latency_seconds", $4 / 1000 }
                           /^Document Length/ { print "load_page_bytes", $3 }' /tmp/result > /tmp/metrics
                      ab -p /tmp/metrics -T text/plain "$PUSHGATEWAY_URL"
