apiVersion: v1
kind: Service
metadata:
  {{- include "linode-migrate.metadata" (list . "" .Release.Namespace) | nindent 2 }}
spec:
  selector:
    {{- include "linode-migrate.serverSelector" . | nindent 4 }}
  ports:
    - {name: https, port: 9443, targetPort: https}
    - {name: metrics, port: 9402, targetPort: health}
