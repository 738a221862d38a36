# The resources that record_snapshot creates. They cover all seven kinds and every
# feature that affects a pod template. No rotation is due for 68 years.
apiVersion: layshaft.quorate.dev/v1alpha1
kind: ControllerState
metadata: {name: sessions}
spec: {periodSeconds: 2147483647, overlapSeconds: 2147483647}
---
apiVersion: neiam.org/v1
kind: Mutation
metadata:
  name: shop
  labels: {team: shop}
spec:
  rollout: {maxConcurrent: 2}
  restartOnConfigChange: true
  service:
    ports: [{port: 80}]
  tokenPolicy: {maxInstances: 10}
  variants:
    - label: eu
      instances: 1
      env: {REGION: eu, HOST: "$(ZONE).example.com", ZONE: a}
    - label: canary
      instances: 1
      image: shop:2
      expiresAt: "2999-01-01T00:00:00Z"
      patch:
        spec:
          template:
            spec:
              containers: [{name: web, resources: {limits: {memory: 1Gi}}}]
  deployment:
    metadata: {name: shop}
    spec:
      selector:
        matchLabels: {app: shop}
      template:
        metadata:
          labels: {app: shop}
        spec:
          containers:
            - name: web
              image: shop:1
              env: [{name: HOST, value: none}]
              envFrom: [{configMapRef: {name: settings}}]
          volumes: [{name: keys, secret: {secretName: sessions-keys}}]
---
apiVersion: neiam.org/v1
kind: Mutation
metadata:
  name: search
  labels: {kcdapp: api}
spec:
  isolate: true
  matrix:
    env:
      CACHE: [lru, arc]
  deployment:
    metadata: {name: search}
    spec:
      selector:
        matchLabels: {app: search}
      template:
        metadata:
          labels: {app: search, tier: backend}
        spec:
          containers: [{name: web, image: "search:1"}]
---
# The release ran the old image in the init container of "preview".
apiVersion: neiam.org/v1
kind: Mutation
metadata: {name: migrated}
spec:
  variants:
    - {label: plain, instances: 1}
    - {label: preview, instances: 1, image: "app:2"}
  deployment:
    metadata: {name: migrated}
    spec:
      selector:
        matchLabels: {app: migrated}
      template:
        metadata:
          labels: {app: migrated}
        spec:
          initContainers: [{name: migrate, image: "app:1"}]
          containers: [{name: web, image: "app:1"}]
---
apiVersion: neiam.org/v1
kind: MutantDeployment
metadata: {name: declared}
spec:
  mutations: [{label: eu, env: {REGION: eu}}]
  deployment:
    metadata: {name: declared}
    spec:
      selector:
        matchLabels: {app: declared}
      template:
        metadata:
          labels: {app: declared}
        spec:
          containers: [{name: web, image: "declared:1"}]
---
apiVersion: custom.k8s.io/v1
kind: KCD
metadata: {name: api}
spec:
  imageRepo: REGISTRY_HOST/api
  tag: prod
  versionSyntax: v.*
  selector: {kcdapp: api}
  container: {name: web}
  config: {name: versions, key: api}
---
apiVersion: layshaft.quorate.dev/v1alpha1
kind: UnlockNode
metadata: {name: main}
spec:
  address: VAULT_ADDRESS
  unlocker: unlocker
  rotator: rotator
  periodSeconds: 2147483647
  clientPeriodSeconds: 2147483647
---
apiVersion: seaweed.seaweedfs.com/v1
kind: Master
metadata: {name: weed}
spec: {size: 1}
---
apiVersion: coder.com/v1alpha1
kind: CoderControlPlane
metadata: {name: coder}
spec: {image: "ghcr.io/coder/coder:latest"}
