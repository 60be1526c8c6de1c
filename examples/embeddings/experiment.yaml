# The cheapest million requests within a latency bound, for the deployment in deployment.yaml,
# which must have been applied.
apiVersion: kubetrial.dev/v1
kind: Experiment
metadata:
  name: embeddings-cost
spec:
  budget: 12
  parameters:
    - {name: workers, min: 1, max: 3, baseline: 2}
    - {name: threads, min: 1, max: 2, baseline: 2}
    - {name: millicores, min: 250, max: 1500, step: 250, baseline: 1000}
  metrics:
    # Dollars, at an assumed 0.05 for a core and an hour, when the pod is kept busy.
    - name: usd_per_million
      minimize: true
      type: log
      query: 'usd_per_million=([\d.]+)'
    - name: p95_ms
      minimize: true
      optimize: false
      max: 250
      type: log
      query: '95%\s+(\d+)'
  patches:
    - targetRef: {kind: HostingDeployment, name: embeddings}
      patch: |
        metadata:
          annotations:
            kubetrial.dev/kubernetes: |
              instanceTypes:
                ml.c5.large:
                  requests: {cpu: 50m, memory: 256Mi}
                  limits: {cpu: {{ values.millicores }}m, memory: 1Gi}
        spec:
          models:
            - name: minilm
              containers:
                - containerHostname: onnx
                  environment:
                    - {name: SAGEMAKER_MODEL_SERVER_WORKERS, value: "{{ values.workers }}"}
                    - {name: THREADS, value: "{{ values.threads }}"}
  trialTemplate:
    spec:
      jobTemplate:
        spec:
          template:
            spec:
              containers:
                - name: load
                  image: httpd:2.4  # for ApacheBench
                  command:
                    - sh
                    - -ec
                    - |
                      echo "How do I find the cheapest settings that keep my service fast?" > /tmp/text
                      load() { ab "$@" -c 4 -p /tmp/text -T text/plain http://embeddings:8080/invocations; }
                      load -n 40 > /dev/null  # until every worker has loaded the model
                      load -t 15 | tee /tmp/out
                      awk -v cpu="$MILLICORES" '/^Requests per second/ {
                        print "usd_per_million=" 0.05 * cpu / 1000 * 1000000 / ($4 * 3600) }' /tmp/out
                      ! grep -q Non-2xx /tmp/out
