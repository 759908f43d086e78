# Remit believes whatever reaches its mesh port about who is calling, so only the tools' proxies may reach it.
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: remit
  namespace: remit
spec:
  mtls: {mode: STRICT}
---
# DENY, so that no other policy's ALLOW can open the port.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: remit-mesh-port
  namespace: remit
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: remit}
  action: DENY
  rules:
    - from:
        - source:
            # A sidecar has its workload's identity. List each protected workload, and never an agent.
            notPrincipals: [cluster.local/ns/tools/sa/shop]
      to:
        - operation: {ports: ["50053"]}
