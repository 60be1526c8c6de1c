# The base job template of a Kubernetes work pool for kubetrial's trials. Each attempt is one Job.
variables:
  type: object
  properties:
    image:
      title: Image
      description: An image with kubetrial, such as the one that its Dockerfile builds.
      type: string
    namespace:
      title: Namespace
      description: Where these Jobs run. The trials themselves run in their workers' namespaces.
      type: string
      default: kubetrial
    service_account_name:
      title: Service account
      description: It needs the roles that `kubetrial rbac` prints.
      type: string
      default: kubetrial
    secret:
      title: Secret
      description: Its keys become environment variables, KUBETRIAL_STORE among them.
      type: string
      default: kubetrial
    env:
      title: Environment variables
      type: object
      additionalProperties: {type: string}
    start_timeout:
      title: Start timeout
      description: Seconds that the pod may take to start.
      type: integer
      default: 300
    name: {title: Name, description: Prefect fills it in., type: string}
    labels: {title: Labels, type: object, additionalProperties: {type: string}}
    command: {title: Command, description: Prefect fills it in., type: string}
job_configuration:
  name: "{{ name }}"
  labels: "{{ labels }}"
  command: "{{ command }}"
  namespace: "{{ namespace }}"
  env: "{{ env }}"
  pod_watch_timeout_seconds: "{{ start_timeout }}"
  stream_output: false
  job_manifest:
    apiVersion: batch/v1
    kind: Job
    metadata:
      generateName: "{{ name }}-"
      namespace: "{{ namespace }}"
      labels: "{{ labels }}"
    spec:
      backoffLimit: 0  # the experiment's run retries, with a new delegation
      ttlSecondsAfterFinished: 300
      template:
        spec:
          completions: 1  # Prefect insists on these two here
          parallelism: 1
          restartPolicy: Never
          serviceAccountName: "{{ service_account_name }}"
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: prefect-job
              image: "{{ image }}"
              imagePullPolicy: IfNotPresent
              args: "{{ command }}"
              env: "{{ env }}"
              envFrom:
                - secretRef: {name: "{{ secret }}"}
              resources:
                requests: {cpu: 100m, memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
