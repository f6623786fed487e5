apiVersion: apps/v1
kind: Deployment
metadata:
  name: backstop
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: backstop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: backstop}
    spec:
      automountServiceAccountToken: false
      # The Service would otherwise put BACKSTOP_* variables into the environment.
      enableServiceLinks: false
      # The preStop pause, then server.shutdown_timeout, and some to spare.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: backstop}
      containers:
        - name: backstop
          image: backstop
          args:
            - serve
            - --config=/etc/backstop/backstop.toml
            - --listen=0.0.0.0:8600
            - --admin-listen=0.0.0.0:8601
            - --log-format=json
          ports:
            - {name: rpc, containerPort: 8600}
            - {name: admin, containerPort: 8601}
          # Allows the ten minutes that a migration of the store may take.
          startupProbe:
            httpGet: {path: /startupz, port: admin}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          # Plain /readyz would take every pod out of service when the database they share is down.
          readinessProbe:
            httpGet: {path: "/readyz?for=reads", port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # Calls keep arriving until every proxy has heard that the pod is leaving.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            # Above server.max_buffered plus each chain's cache_size.
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/backstop, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            - {name: large-replies, mountPath: /var/lib/backstop}
      volumes:
        # Above server.max_spilled.
        - name: large-replies
          emptyDir: {sizeLimit: 5Gi}
        - name: config
          configMap: {name: backstop}
        - name: secrets
          secret: {secretName: backstop}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: backstop
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: backstop}
