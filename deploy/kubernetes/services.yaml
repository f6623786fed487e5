apiVersion: v1
kind: Service
metadata:
  name: backstop
spec:
  selector: {app.kubernetes.io/name: backstop}
  # Each replica keeps time from running backwards for its own callers only.
  sessionAffinity: ClientIP
  ports:
    - {name: rpc, port: 8600, targetPort: rpc}
---
# Resolves to every pod, ready or not, since an outage is when metrics matter.
apiVersion: v1
kind: Service
metadata:
  name: backstop-admin
spec:
  selector: {app.kubernetes.io/name: backstop}
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - {name: admin, port: 8601, targetPort: admin}
