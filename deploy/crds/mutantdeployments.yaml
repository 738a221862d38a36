apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mutantdeployments.neiam.org
spec:
  group: neiam.org
  scope: Namespaced
  names:
    kind: MutantDeployment
    plural: mutantdeployments
    singular: mutantdeployment
    shortNames: [md]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Base, type: string, jsonPath: .spec.deployment.metadata.name}
        - {name: Ready, type: string, jsonPath: .status.summary}
        - {name: Status, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A base Deployment and its variants, declared in Git.
          type: object
          properties:
            spec:
              type: object
              required: [deployment, mutations]
              properties:
                deployment:
                  description: The base, an apps/v1 Deployment. It is a template for the variants and is not deployed.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                mutations:
                  description: The variants. Each is rendered as the Deployment <base name>-<label>.
                  type: array
                  items:
                    type: object
                    properties:
                      label:
                        description: The variant's identifier, and the suffix of its Deployment's name.
                        type: string
                      env:
                        description: Environment variables to set in every container, and in each init container that defines the name or runs the main image.
                        type: object
                        additionalProperties: {type: string}
                      instances:
                        description: The replica count. The default is the base's spec.replicas.
                        type: integer
                      image:
                        description: Replaces the main container's image, in every container that runs it.
                        type: string
                      patch:
                        description: A strategic merge patch on the Deployment, applied last.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      expiresAt:
                        description: When the variant expires and is removed.
                        type: string
                        format: date-time
                      restartedAt:
                        description: A later time restarts the variant's pods.
                        type: string
                        format: date-time
                      successors:
                        description: Set by a promotion. Each is <label>@<digest of a pod template>. This variant is removed once one of those has Ready pods with that template.
                        type: array
                        items: {type: string}
                matrix:
                  description: Adds a read-only variant for each combination of values.
                  type: object
                  required: [env]
                  properties:
                    env:
                      type: object
                      additionalProperties: {type: array, items: {type: string}}
                    instances: {type: integer, format: int32, minimum: 0}
                service:
                  description: A ServiceSpec. Each variant gets a Service that selects only its pods.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                isolate:
                  description: If true, the base's selector labels are removed from the variants' pods.
                  type: boolean
                rollout:
                  description: Enables staged rollouts, which update variants in list order and halt at the first failure.
                  type: object
                  properties:
                    maxConcurrent: {type: integer, format: int32, minimum: 1}
                    autoRollback: {type: boolean}
                    bakeTime:
                      description: How long the updated variants must stay healthy after the first batch and after the last. The default is 60s.
                      type: string
                      pattern: '^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$'
                restartOnConfigChange:
                  description: If true, a change to a ConfigMap or Secret restarts the variants that reference it.
                  type: boolean
            status:
              type: object
              default:
                observedGeneration: 0
              properties:
                summary:
                  description: The number of Ready variants and the total.
                  type: string
                  nullable: true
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
                rollout:
                  description: The observed state of the staged rollout.
                  type: object
                  properties:
                    state: {type: string}
                    reached: {type: integer, format: int32}
                removing:
                  description: The removed variants whose children still exist.
                  type: array
                  items:
                    type: object
                    properties:
                      label: {type: string}
                      reason: {type: string}
                variants:
                  description: The observed state of each variant, in spec order.
                  type: array
                  items:
                    type: object
                    required: [label, state]
                    properties:
                      label: {type: string}
                      state:
                        type: string
                        enum: [Progressing, Ready, Invalid, Conflict]
                      reason:
                        description: A machine-readable reason why the variant is not Ready.
                        type: string
                      message:
                        description: A human-readable explanation of why the variant is not Ready.
                        type: string
                        nullable: true
                      deployment:
                        description: The name of the variant's Deployment, if it exists.
                        type: string
                        nullable: true
                      replicas: {type: integer, format: int32, nullable: true}
                      readyReplicas: {type: integer, format: int32, nullable: true}
