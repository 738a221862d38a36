{{- $tls := .Values.tls }}
{{- if and $tls.secret .Values.plaintext }}{{ fail "tls.secret and plaintext are mutually exclusive" }}{{ end }}
{{- if and $tls.clientCaSecret (not $tls.secret) }}{{ fail "tls.clientCaSecret requires tls.secret" }}{{ end }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty $tls.secret) }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "mutantd.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "mutantd.name" . }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "mutantd.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "mutantd.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ include "mutantd.name" . }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "mutantd.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mutantd
          image: "{{ required "image.repository is required: set it to the repository that contains the mutantd image" .Values.image.repository }}:{{ required "image.tag is required" .Values.image.tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --data-dir=/var/lib/mutantd/data
            - --listen={{ if or $tls.secret .Values.plaintext }}:50051{{ else }}127.0.0.1:50051{{ end }}
            - --http-listen=:9568
            - --kinds={{ join "," .Values.kinds }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- if gt (int .Values.replicas) 1 }}
            - --ha
            {{- end }}
            {{- if .Values.plaintext }}
            - --plaintext
            {{- end }}
            {{- if $tls.secret }}
            - --tls-cert=/etc/mutantd/tls/tls.crt
            - --tls-key=/etc/mutantd/tls/tls.key
            {{- end }}
            {{- if $tls.clientCaSecret }}
            - --tls-client-ca=/etc/mutantd/client-ca/ca.crt
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- with .Values.adminTokenSecret }}
            - name: MUTANT_API_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: token}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 9568}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /var/lib/mutantd}
            {{- if $tls.secret }}
            - {name: tls, mountPath: /etc/mutantd/tls, readOnly: true}
            {{- end }}
            {{- if $tls.clientCaSecret }}
            - {name: client-ca, mountPath: /etc/mutantd/client-ca, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- with $tls.secret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $tls.clientCaSecret }}
        - {name: client-ca, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: store}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.storage.size }}}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "mutantd.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "mutantd.selector" . | nindent 6 }}
{{- end }}
