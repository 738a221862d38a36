# A preview of the shop for each pull request: docs/previews.md
apiVersion: neiam.org/v1
kind: Mutation
metadata:
  name: previews
spec:
  # Removes the label app=shop, which the production Service selects.
  isolate: true
  service:
    ports:
      - {name: http, port: 80, targetPort: 8080}
  tokenPolicy:
    images: [registry.example.com/shop]
    env: [LOG_LEVEL]
    maxInstances: 20
  deployment:
    metadata: {name: preview}
    spec:
      selector:
        matchLabels: {app: shop}
      template:
        metadata:
          labels: {app: shop}
        spec:
          containers:
            - name: web
              image: registry.example.com/shop:main
              ports:
                - containerPort: 8080
