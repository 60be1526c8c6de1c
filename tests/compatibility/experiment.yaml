# The third trial's Job waits until the application serves /go, so a run can be killed there.
apiVersion: kubetrial.dev/v1
kind: Experiment
metadata: {name: tune}
spec:
  budget: 4
  search: {algorithm: grid}
  parameters:
    - {name: size, min: 1, max: 4, baseline: 4}
  metrics:
    - {name: cost, type: log, query: 'size=(\d+)', minimize: true}
  patches:
    - targetRef: {kind: Deployment, name: web}
      patch: |
        spec:
          template:
            spec:
              containers:
                - name: web
                  env: [{name: SIZE, value: "{{ values.size }}"}]
  trialTemplate:
    spec:
      jobTemplate:
        spec:
          template:
            spec:
              terminationGracePeriodSeconds: 1
              containers:
                - name: load
                  image: busybox:1.36
                  resources:
                    requests: {cpu: 10m, memory: 8Mi}
                  command:
                    - sh
                    - -c
                    - |
                      fetch() {
                        for try in $(seq 120); do
                          timeout 2 wget -qO- http://web/$1 && break
                          sleep 1
                        done
                      }
                      case $HOSTNAME in tune-003*) fetch go ;; esac
                      fetch
---
apiVersion: v1
kind: ConfigMap
metadata: {name: extra}
data: {made: by the run}
