{{- $name := printf "%s-%s" (include "mutantd.name" .) .Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "mutantd.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccountAnnotations }}
{{- range .Values.namespaces | default (list "default") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
rules:
  {{- if $.Values.namespaces }}
  {{- include "mutantd.rules" $ | nindent 2 }}
  # Applies only to the Role's namespace, whose UID identifies the cluster.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  {{- end }}
  {{- include "mutantd.lease" (ternary "mutantd.cluster" "mutantd" (empty $.Values.namespaces)) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "mutantd.subject" $ }}
{{- end }}
{{- if not .Values.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  {{- include "mutantd.rules" . | nindent 2 }}
  # mutantd identifies the cluster by the UID of a CRD.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
{{ include "mutantd.subject" . }}
{{- end }}
{{- if .Values.serviceAccountTokens }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-reviews
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
{{ include "mutantd.subject" . }}
{{- end }}
