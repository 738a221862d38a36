apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: masters.seaweed.seaweedfs.com
spec:
  group: seaweed.seaweedfs.com
  scope: Namespaced
  names:
    kind: Master
    plural: masters
    singular: master
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Size, type: integer, jsonPath: .spec.size}
        - {name: Ready, type: string, jsonPath: .status.summary}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: SeaweedFS masters that form a Raft quorum.
          type: object
          properties:
            spec:
              type: object
              required: [size]
              properties:
                size:
                  description: The number of masters. Must be odd, or 0 to stop all masters.
                  type: integer
                  format: int32
                  minimum: 0
                image:
                  description: The container image. The default is chrislusf/seaweedfs:4.18.
                  type: string
                storage:
                  description: The size of each master's volume. The default is 1Gi.
                  type: string
                resources:
                  description: The container's resource requests and limits.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              default:
                observedGeneration: 0
              properties:
                nodes:
                  description: The master pods' names.
                  type: array
                  items: {type: string}
                summary:
                  description: The number of ready masters and the total.
                  type: string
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
