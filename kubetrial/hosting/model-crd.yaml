# Has the fields of the definition that AWS's operator installs, so that either will do.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: models.sagemaker.aws.amazon.com
  labels:
    app.kubernetes.io/managed-by: kubetrial
spec:
  group: sagemaker.aws.amazon.com
  names: {kind: Model, listKind: ModelList, plural: models, singular: model}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Deployment, type: string, jsonPath: .metadata.labels.owner_HostingDeployment_name}
        - {name: Status, type: string, jsonPath: .status.status}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [executionRoleArn, region]
              properties:
                executionRoleArn: {type: string}
                region: {type: string}
                sageMakerEndpoint: {type: string}
                enableNetworkIsolation: {type: boolean}
                primaryContainer: &container
                  type: object
                  properties:
                    containerHostname: {type: string}
                    image: {type: string}
                    mode: {type: string, enum: [SingleModel, MultiModel]}
                    modelDataUrl: {type: string}
                    modelPackageName: {type: string}
                    environment:
                      type: array
                      items:
                        type: object
                        properties:
                          name: {type: string}
                          value: {type: string}
                containers: {type: array, items: *container}
                vpcConfig:
                  type: object
                  properties:
                    securityGroupIds: {type: array, items: {type: string}}
                    subnets: {type: array, items: {type: string}}
                tags:
                  type: array
                  items:
                    type: object
                    properties:
                      key: {type: string}
                      value: {type: string}
            status:
              type: object
              properties:
                status: {type: string}
                additional: {type: string}
                sageMakerModelName: {type: string}
                modelArn: {type: string}
