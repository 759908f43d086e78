# Protects the MCP server whose pods have the label app=shop, in the namespace tools.
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: shop
  namespace: tools
spec:
  selector:
    matchLabels: {app: shop}
  # In plaintext, Remit would see neither the agent's identity nor the server's.
  mtls: {mode: STRICT}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: shop-asks-remit
  namespace: tools
spec:
  selector:
    matchLabels: {app: shop}
  action: CUSTOM
  provider: {name: remit}
  rules: [{}]
---
# Remit judges the message and not the path, so close the server's other paths.
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata:
  name: shop-serves-only-mcp
  namespace: tools
spec:
  selector:
    matchLabels: {app: shop}
  action: DENY
  rules:
    - to:
        - operation: {notPaths: [/mcp]}
