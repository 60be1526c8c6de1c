# A classifier of handwritten digits. The image holds two versions, and MODEL_FILE picks one.
apiVersion: sagemaker.aws.amazon.com/v1
kind: HostingDeployment
metadata:
  name: digits
  annotations:
    # Instances scaled down, so that the example fits on a laptop.
    kubetrial.dev/kubernetes: |
      instanceTypes:
        ml.t2.medium:
          requests: {cpu: 100m, memory: 128Mi}
          limits: {cpu: 250m, memory: 384Mi}
        ml.m5.large:
          requests: {cpu: 300m, memory: 128Mi}
          limits: {cpu: 750m, memory: 384Mi}
spec:
  region: us-east-1
  productionVariants:
    - variantName: main
      modelName: digits
      instanceType: ml.m5.large
      initialInstanceCount: 1
  models:
    - name: digits
      executionRoleArn: arn:aws:iam::123456789012:role/unused-on-kubernetes
      containers:
        - containerHostname: classifier
          image: localhost/digits:1
          environment:
            - {name: MODEL_FILE, value: /opt/models/v1.joblib}
            - {name: OMP_NUM_THREADS, value: "1"}
