apiVersion: seaweed.seaweedfs.com/v1
kind: Master
metadata:
  name: weed
spec:
  size: 3
