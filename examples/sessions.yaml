# A key ring, and an app that mounts its Secret and needs no client library:
# docs/key-rotation.md
apiVersion: layshaft.quorate.dev/v1alpha1
kind: ControllerState
metadata:
  name: sessions
spec:
  periodSeconds: 604800
  # Must be at least the session lifetime.
  overlapSeconds: 86400
---
apiVersion: neiam.org/v1
kind: Mutation
metadata:
  name: portal
spec:
  rollout: {maxConcurrent: 1}
  variants:
    - {label: eu, instances: 1}
    - {label: us, instances: 1}
  deployment:
    metadata: {name: portal}
    spec:
      selector:
        matchLabels: {app: portal}
      template:
        metadata:
          labels: {app: portal}
        spec:
          containers:
            - name: web
              image: registry.example.com/portal:1
              volumeMounts:
                - {name: keys, mountPath: /var/run/keys, readOnly: true}
          volumes:
            - name: keys
              secret: {secretName: sessions-keys}
