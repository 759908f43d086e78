apiVersion: v1
kind: ServiceAccount
metadata:
  name: remit
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  name: remit
spec:
  # Istio takes a port's protocol from its name.
  ports:
    - {name: grpc, port: 50051}
    - {name: http, port: 50052}
    - {name: grpc-mesh, port: 50053}
