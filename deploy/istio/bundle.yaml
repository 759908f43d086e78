# For `remit apply`: the server and an agent, each known by its service account.
mcp_servers:
  - name: shop
    # No host names: a caller chooses its Host header, and a sidecar delivers the request whatever that says.
    hosts: ["spiffe://cluster.local/ns/tools/sa/shop"]

tools:
  - key: mcp_shop__refund

agents:
  - name: finance-agent
    identities: ["spiffe://cluster.local/ns/agents/sa/finance-agent"]
    capabilities: ["mcp:shop"]
    tools: [mcp_shop__refund]
