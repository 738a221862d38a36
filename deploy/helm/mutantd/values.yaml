image:
  # The repository to which you pushed the image from `./dev package`.
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The namespaces to serve, with a Role in each. Empty means all, with a
# ClusterRole. Releases with different lists shard the work.
namespaces: []

# The kinds to serve. Also available: UnlockNode, KCD, Master, CoderControlPlane.
kinds: [Mutation, MutantDeployment, ControllerState]

# A value above 1 enables --ha: each write is committed to the cluster before it
# is acknowledged.
replicas: 1

# The name of a Secret whose key `token` is the admin token. If empty, each
# replica generates a private token, and clients must use ServiceAccount tokens.
adminTokenSecret: ""

# Enables authentication with ServiceAccount tokens. Binds the ClusterRole
# system:auth-delegator, the only cluster-wide permission of a release that sets
# `namespaces`.
serviceAccountTokens: true

# If neither `tls.secret` nor `plaintext` is set, the API is served only on the
# pod's loopback interface; use `kubectl port-forward` to connect.
tls:
  # The name of a Secret of type kubernetes.io/tls.
  secret: ""
  # The name of a Secret whose key `ca.crt` verifies client certificates.
  clientCaSecret: ""
# Serves the API without TLS, for use with a service mesh that provides it.
plaintext: false

# The PersistentVolumeClaim for the store. It is retained on uninstall.
storage:
  size: 1Gi
  className: ""

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}

# `serviceMonitor` and `alerts` require the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}

# For a Docker config or a credential helper, see docs/continuous-delivery.md.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
serviceAccountAnnotations: {}
nodeSelector: {}
tolerations: []
