# One base for all tenants, rolled out two at a time: docs/fleets.md
# The tenants are added at run time, and applying this file preserves them.
apiVersion: neiam.org/v1
kind: Mutation
metadata:
  name: tenants
spec:
  rollout:
    maxConcurrent: 2
  deployment:
    metadata: {name: app}
    spec:
      # The rollout fails if a tenant makes no progress for this long. Use
      # several minutes in production.
      progressDeadlineSeconds: 5
      selector:
        matchLabels: {app: app}
      template:
        metadata:
          labels: {app: app}
        spec:
          containers:
            - name: web
              image: registry.example.com/app:1.0
