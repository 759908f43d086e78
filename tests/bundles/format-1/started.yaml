# The bundle that the store in `backup` was last started with.
tools:
  - {key: lookup, required_capability: order.read}
  - {key: refund, required_capability: refund.create}
agents:
  - {name: finance, capabilities: [order.read, refund.create], tools: [lookup, refund]}
  - {name: intern, capabilities: [order.read], tools: [lookup]}
  - {name: temp, capabilities: [order.read], tools: [lookup]}
