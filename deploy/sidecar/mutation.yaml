apiVersion: neiam.org/v1
kind: Mutation
metadata:
  name: worker
  annotations:
    # Lets the app manage the variants even if a GitOps tool syncs this file.
    mutantops.neiam.org/runtime-variants: "true"
spec:
  deployment:
    metadata: {name: worker}
    spec:
      selector:
        matchLabels: {app: worker}
      template:
        metadata:
          labels: {app: worker}
        spec:
          automountServiceAccountToken: false
          containers:
            - name: worker
              image: registry.example.com/worker:1
