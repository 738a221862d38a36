{{- define "mutantd.name" -}}
{{ ternary .Release.Name (printf "%s-mutantd" .Release.Name) (contains "mutantd" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "mutantd.selector" -}}
app.kubernetes.io/name: mutantd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "mutantd.metadata" -}}
name: {{ include "mutantd.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "mutantd.selector" . | nindent 2 }}
{{- end }}

{{- define "mutantd.subject" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "mutantd.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* RBAC rules that .Values.kinds requires in each served namespace. */}}
{{- define "mutantd.rules" -}}
{{- $kinds := .Values.kinds }}
{{- $resourceByKind := dict
  "Mutation" "neiam.org/mutations"
  "MutantDeployment" "neiam.org/mutantdeployments"
  "ControllerState" "layshaft.quorate.dev/controllerstates"
  "UnlockNode" "layshaft.quorate.dev/unlocknodes"
  "KCD" "custom.k8s.io/kcds"
  "Master" "seaweed.seaweedfs.com/masters"
  "CoderControlPlane" "coder.com/codercontrolplanes" }}
{{- range $kinds }}
{{- $group := dir (get $resourceByKind .) }}
{{- $plural := base (get $resourceByKind .) }}
- apiGroups: [{{ $group }}]
  resources: [{{ $plural }}]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [{{ $group }}]
  resources: [{{ $plural }}/status, {{ $plural }}/finalizers]
  verbs: [update]
{{- end }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- $manageVerbs := "[get, list, watch, create, update, patch, delete]" }}
{{- if or (has "Mutation" $kinds) (has "MutantDeployment" $kinds) }}
# Variants
- {apiGroups: [apps], resources: [deployments], verbs: {{ $manageVerbs }}}
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [secrets, services], verbs: {{ $manageVerbs }}}
- {apiGroups: [""], resources: [configmaps, persistentvolumeclaims], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [apps], resources: [replicasets], verbs: [list]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
{{- end }}
{{- if has "ControllerState" $kinds }}
# Key rings
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch]}
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- end }}
{{- if has "UnlockNode" $kinds }}
# Vault credentials
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch]}
{{- end }}
{{- if has "KCD" $kinds }}
# Continuous delivery
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [list, watch, patch]}
- {apiGroups: [apps], resources: [replicasets], verbs: [list]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [list, watch, patch]}
- {apiGroups: [neiam.org], resources: [mutations], verbs: [list, watch]}
- {apiGroups: [""], resources: [services], verbs: [list, watch, patch]}
- {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, patch]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
{{- end }}
{{- if has "Master" $kinds }}
# SeaweedFS
- {apiGroups: [apps], resources: [statefulsets], verbs: {{ $manageVerbs }}}
- {apiGroups: [""], resources: [services], verbs: {{ $manageVerbs }}}
- {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [list, watch]}
{{- end }}
{{- if has "CoderControlPlane" $kinds }}
# Coder
- {apiGroups: [apps], resources: [deployments], verbs: {{ $manageVerbs }}}
- {apiGroups: [""], resources: [services], verbs: {{ $manageVerbs }}}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch, create]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [apps], resources: [replicasets], verbs: [list]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
{{- end }}
{{- end }}

{{/* RBAC rules for the named Lease in the Role's namespace. resourceNames cannot restrict the create verb. */}}
{{- define "mutantd.lease" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ . }}], verbs: [get, update]}
{{- end }}
