apiVersion: v1
kind: ServiceAccount
metadata:
  name: dispatcher
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dispatcher
rules:
  - apiGroups: [neiam.org]
    resources: [mutations, mutations/status, mutations/finalizers]
    resourceNames: [worker]
    verbs: [get, list, watch, update]
  - apiGroups: [apps]
    resources: [deployments, controllerrevisions]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [secrets, services]
    verbs: [get, list, watch, create, update, patch, delete]
  - {apiGroups: [""], resources: [configmaps, persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [mutantd-worker], verbs: [get, update]}
  # Applies only to the Role's namespace, whose UID identifies the cluster.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dispatcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dispatcher}
subjects:
  - {kind: ServiceAccount, name: dispatcher}
