# The published CRD that mutantd keeps as a contract. It is here as test data.
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  name: masters.seaweed.seaweedfs.com
spec:
  group: seaweed.seaweedfs.com
  names:
    kind: Master
    listKind: MasterList
    plural: masters
    singular: master
  scope: Namespaced
  subresources:
    status: {}
  validation:
    openAPIV3Schema:
      type: object
      properties:
        spec:
          type: object
          required: [size]
          properties:
            size: {type: integer, format: int32, minimum: 0}  # how many masters run
        status:
          type: object
          required: [nodes]
          properties:
            nodes: {type: array, items: {type: string}}  # the master pods' names
  version: v1
  versions:
    - name: v1
      served: true
      storage: true
