apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kcds.custom.k8s.io
  annotations:
    api-approved.kubernetes.io: "unapproved, the group of the published KCD schema"
spec:
  group: custom.k8s.io
  scope: Namespaced
  names:
    kind: KCD
    plural: kcds
    singular: kcd
    shortNames: [kcd]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Tag, type: string, jsonPath: .spec.tag}
        - {name: Version, type: string, jsonPath: .status.currVersion}
        - {name: State, type: string, jsonPath: .status.currStatus}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Polls an image tag in a registry, and rolls out the version that it resolves to on the selected workloads.
          type: object
          properties:
            spec:
              type: object
              # The published schema allows any other field.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                imageRepo:
                  description: The image repository, without a tag or digest.
                  type: string
                tag:
                  description: The image tag to poll.
                  type: string
                versionSyntax:
                  description: A regular expression that matches version tags. The default is [0-9a-f]{5,40}.
                  type: string
                pollIntervalSeconds:
                  description: The interval between registry polls. The default is 60.
                  type: integer
                livenessSeconds:
                  description: How long registry polls may fail before the KCD is Stalled. The default is 300.
                  type: integer
                selector:
                  description: The labels that select the workloads, including kcdapp.
                  x-kubernetes-preserve-unknown-fields: true
                container:
                  description: The `name` of the container to update, and the verification Pods (`verify`) that run before a rollout.
                  x-kubernetes-preserve-unknown-fields: true
                strategy:
                  description: The rollout strategy's `kind`, its `blueGreen` settings, and the verification Pods (`verify`) that run before traffic is switched.
                  x-kubernetes-preserve-unknown-fields: true
                config:
                  description: The `name` and `key` of the ConfigMap entry that records the last successful version.
                  x-kubernetes-preserve-unknown-fields: true
                timeoutSeconds:
                  description: The rollout timeout. The default is 900.
                  x-kubernetes-preserve-unknown-fields: true
                rollback:
                  description: If `enabled` is true, a failed rollout reverts to the last successful version.
                  x-kubernetes-preserve-unknown-fields: true
                imagePullSecrets:
                  description: The Secrets that contain registry credentials, each referenced by `name`.
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              default:
                observedGeneration: 0
              properties:
                currVersion:
                  description: The version of the latest rollout.
                  type: string
                currStatus:
                  description: Progressing, Success or Failed.
                  type: string
                currStatusTime: {type: string, format: date-time}
                successVersion:
                  description: The last successfully rolled out version.
                  type: string
                workloads:
                  description: The workloads that were updated to successVersion.
                  type: array
                  items: {type: string}
                rollout:
                  description: The state of the rollout in progress, including its step. mutantd resumes from it after a restart.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                history:
                  description: The most recent rollouts, newest first.
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                failed:
                  description: The image digests whose rollout failed. They are not retried.
                  type: array
                  items: {type: string}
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
