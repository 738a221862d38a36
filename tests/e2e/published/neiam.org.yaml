# The CRDs that the earlier operator, Mutant Operations, publishes for neiam.org.
# They are the contract that mutantd keeps, and are here as test data.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mutantdeployments.neiam.org
spec:
  group: neiam.org
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                deployment:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                mutations:
                  type: array
                  items:
                    type: object
                    properties:
                      label:
                        type: string
                      env:
                        type: object
                        additionalProperties:
                          type: string
                      instances:
                        type: integer
              required:
                - deployment
                - mutations
  scope: Namespaced
  names:
    plural: mutantdeployments
    singular: mutantdeployment
    kind: MutantDeployment
    shortNames:
      - md
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mutations.neiam.org
spec:
  group: neiam.org
  scope: Namespaced
  names:
    plural: mutations
    singular: mutation
    kind: Mutation
    shortNames:
      - mut
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Base
          type: string
          jsonPath: .spec.deployment.metadata.name
        - name: Ready
          type: string
          jsonPath: .status.summary
        - name: Secret
          type: string
          jsonPath: .status.secret
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          required:
            - spec
          properties:
            spec:
              type: object
              required:
                - deployment
              properties:
                deployment:
                  description: The base Deployment every variant is derived from.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                variants:
                  type: array
                  default: []
                  items:
                    type: object
                    required:
                      - label
                      - instances
                    properties:
                      label:
                        description: Suffix of the variant's Deployment name; unique within the Mutation.
                        type: string
                        pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'
                      env:
                        type: object
                        default: {}
                        additionalProperties:
                          type: string
                      instances:
                        type: integer
                        format: int32
                        minimum: 0
            status:
              type: object
              properties:
                summary:
                  description: e.g. "2/3 variants ready".
                  type: string
                  nullable: true
                secret:
                  description: The Mutation's generated Secret, holding a random `token`.
                  type: string
                  nullable: true
                message:
                  type: string
                  nullable: true
                variants:
                  type: array
                  items:
                    type: object
                    required:
                      - label
                      - state
                    properties:
                      label:
                        type: string
                      state:
                        type: string
                        enum: [Progressing, Ready, Invalid, Conflict]
                      message:
                        type: string
                        nullable: true
                      deployment:
                        description: The generated Deployment.
                        type: string
                        nullable: true
                      replicas:
                        type: integer
                        format: int32
                        nullable: true
                      readyReplicas:
                        type: integer
                        format: int32
                        nullable: true
