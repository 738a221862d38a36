# Four combinations of two settings, and one variant with more memory:
# docs/experiments.md
apiVersion: neiam.org/v1
kind: Mutation
metadata:
  name: search
spec:
  restartOnConfigChange: true
  matrix:
    env:
      CACHE: [lru, arc]
      RANKER: [bm25, neural]
  variants:
    - label: large
      instances: 1
      env: {CACHE: arc}
      patch:
        spec:
          template:
            spec:
              containers:
                - name: search
                  resources:
                    limits: {memory: 2Gi}
                  envFrom:
                    - configMapRef: {name: search-tuning, optional: true}
  deployment:
    metadata: {name: search}
    spec:
      selector:
        matchLabels: {app: search}
      template:
        metadata:
          labels: {app: search}
        spec:
          containers:
            - name: search
              image: registry.example.com/search:3
