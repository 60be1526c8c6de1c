# How speed trades against size when compressing logs. Run it with --local.
apiVersion: kubetrial.dev/v1
kind: Experiment
metadata:
  name: compress
spec:
  budget: 20
  # Each reaches the program as an environment variable: CODEC, LEVEL and BLOCK_KIB.
  parameters:
    - {name: codec, values: [zlib, bz2, xz], baseline: zlib}
    - {name: level, min: 1, max: 9, baseline: 9}
    - {name: block_kib, min: 8, max: 1024, baseline: 16}
  metrics:
    - {name: ratio, type: log, query: "{.ratio}"}
    - {name: mb_per_second, type: log, query: "{.mbPerSecond}"}
  trialTemplate:
    spec:
      jobTemplate:
        spec:
          template:
            spec:
              containers:
                - name: compress
                  image: python:3.11-slim  # which --local does not use
                  command: [python3, compress.py]
