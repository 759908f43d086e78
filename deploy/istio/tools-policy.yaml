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
  # Every request, but for a GET of the public documents from which a client learns how to log in.
  rules:
    - to:
        - operation: {notMethods: [GET]}
        - operation:
            notPaths:
              - /.well-known/oauth-protected-resource
              - /.well-known/oauth-protected-resource/mcp
              - /.well-known/oauth-authorization-server
              - /.well-known/openid-configuration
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
        - operation:
            # The server's port. With none, Istio would also deny all traffic to the pod that is not HTTP.
            ports: ["8000"]
            notPaths:
              - /mcp
              - /.well-known/oauth-protected-resource
              - /.well-known/oauth-protected-resource/mcp
              - /.well-known/oauth-authorization-server
              - /.well-known/openid-configuration
