apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: remit
  namespace: remit
spec:
  template:
    metadata:
      labels:
        sidecar.istio.io/inject: "true"
    spec:
      containers:
        - name: remit
          startupProbe: {httpGet: {scheme: HTTP}}
          livenessProbe: {httpGet: {scheme: HTTP}}
          readinessProbe: {httpGet: {scheme: HTTP}}
          volumeMounts:
            - {mountPath: /etc/remit/tls, $patch: delete}
      volumes:
        - {name: tls, $patch: delete}
