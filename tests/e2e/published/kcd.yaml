# The published CRD that mutantd keeps as a contract. It is here as test data.
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  name: kcds.custom.k8s.io
spec:
  group: custom.k8s.io
  version: v1
  scope: Namespaced
  names:
    plural: kcds
    kind: KCD
    shortNames:
    - kcd
  validation:
    openAPIV3Schema:
      properties:
        spec:
          required:
            - tag
            - imageRepo
            - selector
            - container
          properties:
            tag:
              type: string
              pattern: '^[a-zA-Z0-9-_.]*$'
            versionSyntax:
              type: string
            imageRepo:
              type: string
              pattern: '^[^:]*$'
            selector:
              properties:
                kcdapp:
                  type: string
              required:
                - kcdapp
            container:
              name:
                type: string
              verify:
                type: array
                kind:
                  type: string
                image:
                  type: string
                  pattern: '^[^:]*$'
              required:
                - name
            pollIntervalSeconds:
              type: integer
            livenessSeconds:
              type: integer
            config:
              name:
                type: string
              key:
                type: string
            strategy:
              kind:
                type: string
              blueGreen:
                serviceName:
                  type: string
                verificationServiceName:
                  type: string
                labelNames:
                  type: array
                  items:
                    type: string
                scaleDown:
                  type: boolean
              verify:
                type: array
                kind:
                  type: string
                image:
                  type: string
                  pattern: '^[^:]*$'
