apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: remit
spec:
  serviceName: remit
  # The store is embedded: a second pod would have a policy of its own.
  replicas: 1
  # For ../replicas, where an unready pod must not hold up the rest. It cannot be changed later, so it is set here.
  podManagementPolicy: Parallel
  template:
    spec:
      serviceAccountName: remit
      enableServiceLinks: false
      # Longer than preStop and drain_timeout together.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise every start would make admin.key readable by the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: remit
          image: remit
          envFrom:
            - configMapRef: {name: remit}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 50052}
            - {name: grpc-mesh, containerPort: 50053}
          # Nothing listens until the store is loaded.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          # Calls keep coming until every proxy has heard that the pod is going. The image has no `sleep` to run.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            # The request covers a flood under default settings. The limit leaves room for a very large policy.
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/remit}
            - {name: tls, mountPath: /etc/remit/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: remit-tls, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        # The decision log alone may take 4 GiB.
        resources:
          requests: {storage: 10Gi}
