# Sentence embeddings from all-MiniLM-L6-v2, with a first guess at the settings.
apiVersion: sagemaker.aws.amazon.com/v1
kind: HostingDeployment
metadata:
  name: embeddings
  annotations:
    # One core, and a small request, so that two versions fit on a laptop during an update.
    kubetrial.dev/kubernetes: |
      instanceTypes:
        ml.c5.large:
          requests: {cpu: 50m, memory: 256Mi}
          limits: {cpu: 1000m, memory: 1Gi}
spec:
  region: us-east-1
  productionVariants:
    - variantName: main
      modelName: minilm
      instanceType: ml.c5.large
      initialInstanceCount: 1
  models:
    - name: minilm
      executionRoleArn: arn:aws:iam::123456789012:role/unused-on-kubernetes
      containers:
        - containerHostname: onnx
          image: localhost/embeddings:1
          environment:
            - {name: MODEL_FOLDER, value: /opt/models/minilm}
            - {name: SAGEMAKER_MODEL_SERVER_WORKERS, value: "2"}
            - {name: THREADS, value: "2"}
