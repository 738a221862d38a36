# The published CRD that mutantd keeps as a contract. It is here as test data.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.0
  name: codercontrolplanes.coder.com
spec:
  group: coder.com
  names:
    kind: CoderControlPlane
    listKind: CoderControlPlaneList
    plural: codercontrolplanes
    singular: codercontrolplane
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: CoderControlPlane is the schema for Coder control plane resources.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: CoderControlPlaneSpec defines the desired state of a CoderControlPlane.
            properties:
              image:
                description: Image is the placeholder container image for the control
                  plane deployment.
                type: string
            type: object
          status:
            description: CoderControlPlaneStatus defines the observed state of a CoderControlPlane.
            properties:
              phase:
                description: Phase is a placeholder status field for future reconciliation
                  stages.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
