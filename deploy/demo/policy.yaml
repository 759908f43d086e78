mcp_servers:
  - name: shop

tools:
  - key: mcp_shop__refund
  - key: mcp_shop__wipe

agents:
  - name: finance-agent
    identities: ["spiffe://example.org/finance-agent"]
    capabilities: ["mcp:shop"]
    tools: [mcp_shop__refund]

rules:
  - id: big-refunds
    when:
      operator: and
      children:
        - {field: tool.key, operator: eq, value: mcp_shop__refund}
        - {field: arguments.amount, operator: gt, value: 500}
    then: {decision: BLOCK, reason: Refunds over 500 are not for agents.}
