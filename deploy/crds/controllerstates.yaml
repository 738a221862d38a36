apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: controllerstates.layshaft.quorate.dev
spec:
  group: layshaft.quorate.dev
  scope: Namespaced
  names:
    kind: ControllerState
    plural: controllerstates
    singular: controllerstate
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Current, type: string, jsonPath: .status.current}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Due, type: string, jsonPath: .status.due}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A key ring whose rotation is coordinated with its peers. The keys are stored in the Secret <name>-keys.
          type: object
          properties:
            spec:
              type: object
              properties:
                periodSeconds:
                  description: How long each key is the signing key. The default is 30 days.
                  type: integer
                  format: int32
                  minimum: 1
                overlapSeconds:
                  description: How long the previous key remains accepted after the last peer stops signing with it. The default is half of periodSeconds.
                  type: integer
                  format: int32
                  minimum: 0
            status:
              type: object
              default:
                observedGeneration: 0
              properties:
                current:
                  description: The ID of the signing key.
                  type: string
                known:
                  description: The IDs of all accepted keys.
                  type: array
                  items: {type: string}
                retiring:
                  description: The IDs of the keys that are scheduled for removal.
                  type: array
                  items: {type: string}
                due:
                  description: When the next key is due to become the signing key.
                  type: string
                  format: date-time
                phase:
                  description: Steady, Distributing or Retiring.
                  type: string
                peers:
                  description: For each peer, the ID of its signing key (`current`) and of the next signing key once it has loaded it (`target`).
                  type: object
                  additionalProperties:
                    type: object
                    required: [current]
                    properties:
                      current: {type: string}
                      target: {type: string, nullable: true}
                heldUpBy:
                  description: The names of the peers that block the rotation.
                  type: array
                  items: {type: string}
                secret:
                  description: The name of the Secret whose key `token` authorizes a client to register as a peer.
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
