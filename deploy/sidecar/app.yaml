apiVersion: apps/v1
kind: Deployment
metadata:
  name: dispatcher
spec:
  selector:
    matchLabels: {app: dispatcher}
  template:
    metadata:
      labels: {app: dispatcher}
    spec:
      serviceAccountName: dispatcher
      # Only the mutantd container mounts the ServiceAccount token.
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: mutantd
          image: mutantd
          # A native sidecar: it starts before the app and stops after it.
          restartPolicy: Always
          args:
            - --data-dir=/var/lib/mutantd/data
            - --listen=127.0.0.1:50051
            - --http-listen=127.0.0.1:9568
            - --ha
            - --kinds=Mutation
            - --only=worker
            - --namespaces=$(NAMESPACE)
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          resources:
            requests: {cpu: 10m, memory: 48Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /var/lib/mutantd}
            - {name: kubernetes, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      containers:
        - name: app
          image: registry.example.com/dispatcher:1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Read /var/run/mutant/token for each call to 127.0.0.1:50051.
            - {name: token, mountPath: /var/run/mutant, readOnly: true}
      volumes:
        - name: store
          emptyDir: {}
        # Optional, because the sidecar creates this Secret after the pod starts.
        - name: token
          secret: {secretName: worker-secret, optional: true}
        - name: kubernetes
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
