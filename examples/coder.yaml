apiVersion: coder.com/v1alpha1
kind: CoderControlPlane
metadata:
  name: coder
spec: {}
