# Reads the arguments with each kind of operator, and records some of them.
capabilities: [{id: file.write}]
tools:
  - {key: t, required_capability: file.write, record_arguments: [amount, to.name, items]}
agents:
  - name: a
    capabilities: [file.write]
    tools: [t]
rules:
  - id: cap
    when: {field: arguments.amount, operator: gt, value: 500, optional: true}
    then: {decision: BLOCK, reason: Too much.}
  - id: quantity
    when: {field: "arguments.items[any].qty", operator: in, value: [0, 1.5], optional: true}
    then: {decision: BLOCK, reason: An odd quantity.}
  - id: name
    when: {field: arguments.to.name, operator: matches, value: "ev.l", ignore_case: true, optional: true}
    then: {decision: BLOCK, reason: Not to them.}
  - id: tags
    when: {field: arguments.tags, operator: contains, value: straße, ignore_case: true, optional: true}
    then: {decision: BLOCK, reason: Not that tag.}
  - id: path
    when: {field: arguments.path, operator: path_within, value: /etc, optional: true}
    then: {decision: BLOCK, reason: Not there.}
  - id: url
    when: {field: arguments.url, operator: host_in, value: ["*.evil.test", 10.0.0.0/8], optional: true}
    then: {decision: BLOCK, reason: Not that host.}
  - id: quota
    when: {field: arguments.size, operator: gt, value_field: context.quota, optional: true}
    then: {decision: BLOCK, reason: Over the quota.}
