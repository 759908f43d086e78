# Refunds up to 100 pass, those up to 1,000 need a person, and a day's total is at most 1,000.

capabilities:
  - {id: refund.create, risk_level: medium}

tools:
  - key: refund
    required_capability: refund.create
    record_arguments: [amount]
    input_schema: {type: object, required: [amount], properties: {amount: {type: number}}}

agents:
  - {name: support, capabilities: [refund.create], tools: [refund]}
  - {name: night-support, capabilities: [refund.create], tools: [refund]}

x-refund: &refund {field: capability, operator: eq, value: refund.create}

rules:
  - id: out-of-range
    when:
      operator: and
      children:
        - *refund
        - operator: or
          children:
            - {field: arguments.amount, operator: lte, value: 0}
            - {field: arguments.amount, operator: gt, value: 1000}
    then: {decision: BLOCK, reason: A refund is above 0 and at most 1000.}
  - id: needs-a-person
    when:
      operator: and
      children: [*refund, {field: arguments.amount, operator: gt, value: 100}]
    then: {decision: REQUIRE_APPROVAL, reason: Refunds over 100 need approval.}

limits:
  # Without `per: [everyone]`, each agent would have a total of its own.
  - {id: daily-total, when: *refund, per: [everyone], sum: arguments.amount, window: 24h, max: 1000}

tests:
  - name: 100 passes
    request: &small {agent: support, tool: refund, arguments: {amount: 100}}
    expect: {decision: ALLOW}
  - name: over 1,000 is blocked
    request: {agent: support, tool: refund, arguments: {amount: 1000.01}}
    expect: {rule_id: out-of-range}
  - name: an amount in quotes is blocked
    request: {agent: support, tool: refund, arguments: {amount: "50"}}
    expect: {code: ARGUMENTS_INVALID}
  - name: a negative refund cannot make room in the day's total
    request: {agent: support, tool: refund, arguments: {amount: -500}}
    expect: {rule_id: out-of-range}
  - name: an approved refund counts towards the day's total
    steps:
      - request: &large {agent: support, tool: refund, arguments: {amount: 950}}
        expect: {decision: REQUIRE_APPROVAL}
      - {approve: true, request: *large, expect: {decision: ALLOW}}
      - {request: *small, expect: {code: LIMIT_EXCEEDED}}
      - request: {agent: night-support, tool: refund, arguments: {amount: 100}}
        expect: {code: LIMIT_EXCEEDED}
      - {advance: 25h, request: *small, expect: {decision: ALLOW}}
