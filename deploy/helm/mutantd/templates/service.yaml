apiVersion: v1
kind: Service
metadata:
  {{- include "mutantd.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "mutantd.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: http, port: 9568, targetPort: http}
