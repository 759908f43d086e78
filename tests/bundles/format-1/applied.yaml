# A bundle that was applied to the store in `backup` with `remit apply`.
agents:
  - {name: support, capabilities: [order.read, refund.create], tools: [lookup, refund]}
  - {name: trainee, capabilities: [order.read], tools: [lookup]}
