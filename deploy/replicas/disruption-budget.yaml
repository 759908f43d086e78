apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: remit
  namespace: remit
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: remit}
