# Cost against latency for the deployment in deployment.yaml, which must have been applied.
apiVersion: kubetrial.dev/v1
kind: Experiment
metadata:
  name: digits-sizing
spec:
  budget: 4
  search: {algorithm: grid}
  parameters:
    - {name: type, values: [ml.t2.medium, ml.m5.large], baseline: ml.m5.large}
    - {name: count, min: 1, max: 2, baseline: 1}
  metrics:
    # An hour, at made-up prices.
    - name: cost
      minimize: true
      query: "{{ values.count * (0.06 if values.type == 'ml.t2.medium' else 0.15) }}"
    - name: latency_ms
      minimize: true
      type: log
      query: 'Time per request:\s+([\d.]+) \[ms\] \(mean\)'
  patches:
    - targetRef: {kind: HostingDeployment, name: digits}
      patch: |
        spec:
          productionVariants:
            - variantName: main
              instanceType: "{{ values.type }}"
              initialInstanceCount: {{ values.count }}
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
                    - -c
                    - |
                      yes "$(yes 8 | head -64 | tr '\n' , | sed 's/,$//')" | head -200 > /tmp/rows
                      ab -t 5 -c 4 -p /tmp/rows -T text/csv http://digits:8080/invocations > /tmp/out
                      cat /tmp/out
                      ! grep -q Non-2xx /tmp/out
