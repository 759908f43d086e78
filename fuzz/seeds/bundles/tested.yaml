capabilities: [{id: a.b}]
tools: [{key: t, required_capability: a.b}]
agents: [{name: a, labels: {k: v}, capabilities: [{ref: a.b, config: {n: 1.5}}], tools: [t]}]
limits: [{id: l, when: {field: tool.key, operator: eq, value: t}, window: 1h, max: 9, sum: arguments.n}]
tests:
- steps:
  - {request: {agent: a, tool: t, arguments: {n: 4}}, expect: {decision: ALLOW}}
