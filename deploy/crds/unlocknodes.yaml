apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: unlocknodes.layshaft.quorate.dev
spec:
  group: layshaft.quorate.dev
  scope: Namespaced
  names:
    kind: UnlockNode
    plural: unlocknodes
    singular: unlocknode
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Version, type: integer, jsonPath: .status.unlock.current}
        - {name: Due, type: string, jsonPath: .status.unlock.due}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Rotates a transit key in Vault or OpenBao, and the two AppRole credentials that access it.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [address, unlocker, rotator, periodSeconds, clientPeriodSeconds]
              properties:
                address:
                  description: The server URL. Must use https, except on loopback.
                  type: string
                  format: uri
                unlocker:
                  description: The AppRole that may encrypt and decrypt, as NAME or MOUNT/NAME.
                  type: string
                  minLength: 1
                rotator:
                  description: The AppRole that may rotate the key and the credentials, as NAME or MOUNT/NAME.
                  type: string
                  minLength: 1
                namespace:
                  description: The namespace in Vault Enterprise, HCP Vault or OpenBao, sent as X-Vault-Namespace.
                  type: string
                  minLength: 1
                keyPath:
                  description: The path of the transit key. The default is transit/keys/<name>.
                  type: string
                  minLength: 1
                periodSeconds:
                  description: The rotation period of the transit key.
                  type: integer
                  minimum: 1
                clientPeriodSeconds:
                  description: The rotation period of each AppRole's secret ID.
                  type: integer
                  minimum: 1
            status:
              type: object
              default:
                observedGeneration: 0
              properties:
                unlock:
                  description: The transit key's versions. `retiring` is the oldest version that can still decrypt.
                  type: object
                  required: [current, due]
                  properties:
                    current: {type: integer, format: int64}
                    target: {type: integer, format: int64, nullable: true}
                    retiring: {type: integer, format: int64, nullable: true}
                    due: {type: string, format: date-time}
                unlocker:
                  description: The accessors of this AppRole's secret IDs.
                  type: object
                  required: [current, due]
                  properties:
                    current: {type: string}
                    target: {type: string, nullable: true}
                    due: {type: string, format: date-time}
                rotator:
                  description: The accessors of this AppRole's secret IDs.
                  type: object
                  required: [current, due]
                  properties:
                    current: {type: string}
                    target: {type: string, nullable: true}
                    due: {type: string, format: date-time}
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
