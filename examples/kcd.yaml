# Rolls out the image that the tag "prod" resolves to on every workload labelled
# kcdapp=shop: docs/continuous-delivery.md
apiVersion: custom.k8s.io/v1
kind: KCD
metadata:
  name: shop
spec:
  imageRepo: registry.example.com/shop
  tag: prod
  selector: {kcdapp: shop}
  container:
    name: web
  config: {name: versions, key: shop}
