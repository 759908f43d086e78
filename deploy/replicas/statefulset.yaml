apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: remit
  namespace: remit
spec:
  replicas: 3
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: remit}
      containers:
        - name: remit
          env:
            - name: REMIT_REPLICA_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          volumeMounts:
            - {name: store, mountPath: /etc/remit/store, readOnly: true}
      volumes:
        - name: store
          secret: {secretName: remit-store, defaultMode: 0440}
