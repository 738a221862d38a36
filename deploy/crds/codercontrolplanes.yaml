apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: codercontrolplanes.coder.com
spec:
  group: coder.com
  scope: Namespaced
  names:
    kind: CoderControlPlane
    plural: codercontrolplanes
    singular: codercontrolplane
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: URL, type: string, jsonPath: .status.url}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A Coder server.
          type: object
          properties:
            spec:
              type: object
              properties:
                image:
                  description: The container image. The default is the image that the resource last ran.
                  type: string
                replicas:
                  description: The replica count. The default is 1. A value above 1 requires databaseSecret.
                  type: integer
                  format: int32
                  minimum: 0
                accessUrl:
                  description: The external URL of the server. The default is the URL of its Service.
                  type: string
                databaseSecret:
                  description: The name of a Secret whose key `url` is a PostgreSQL URL. If unset, the built-in database runs on a persistent volume.
                  type: string
                extraEnv:
                  description: Additional environment variables for the container. They override variables with the same name.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                resources:
                  description: The container's resource requests and limits.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              default:
                observedGeneration: 0
              properties:
                phase:
                  description: Pending or Ready.
                  type: string
                url:
                  description: The URL of the server.
                  type: string
                image:
                  description: The image that the server runs. It is kept while spec.image is unset.
                  type: string
                readyReplicas: {type: integer, format: int32}
                message:
                  description: The current error, if any.
                  type: string
                  nullable: true
                warnings:
                  description: Warnings that the API server returned when this generation was applied.
                  type: array
                  items: {type: string}
                observedGeneration:
                  description: The generation that this status describes.
                  type: integer
                  format: int64
                conditions:
                  description: Ready is always present. Reconciling, Stalled and Paused are present only while true.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64}
