# One base Deployment, with a variant for each region and a canary.
apiVersion: neiam.org/v1
kind: Mutation
metadata:
  name: shop
spec:
  deployment:
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: shop
    spec:
      selector:
        matchLabels: {app: shop}
      template:
        metadata:
          labels: {app: shop}
        spec:
          containers:
            - name: web
              image: nginx:1.27
              ports:
                - containerPort: 80
              env:
                - {name: REGION, value: none}
                - {name: API_URL, value: "https://$(REGION).api.example.com"}
  variants:
    - label: us
      instances: 2
      env: {REGION: us}
    - label: asia
      instances: 1
      env: {REGION: asia}
    - label: canary
      instances: 1
      env: {REGION: us, NEW_CHECKOUT: "true"}
