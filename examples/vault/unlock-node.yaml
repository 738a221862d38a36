# Run set-up.sh first: docs/key-rotation.md
apiVersion: layshaft.quorate.dev/v1alpha1
kind: UnlockNode
metadata:
  name: main
spec:
  address: https://vault.example.com:8200
  unlocker: unlocker
  rotator: rotator
  periodSeconds: 2592000
  clientPeriodSeconds: 604800
