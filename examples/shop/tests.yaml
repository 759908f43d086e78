# `remit test examples/shop` runs these, and `remit apply` refuses the bundle if one fails.

tests:
  - name: a small refund is allowed
    request: {agent: finance-agent, tool: refund_customer, arguments: {amount: 40}}
    expect: {decision: ALLOW}
  - name: a refund over 5,000 is blocked
    request: {agent: finance-agent, tool: refund_customer, arguments: {amount: 9000}}
    expect: {decision: BLOCK, rule_id: refund-cap}
  - name: a negative refund is blocked
    request: {agent: finance-agent, tool: refund_customer, arguments: {amount: -40}}
    expect: {decision: BLOCK, rule_id: refund-floor}
  - name: support cannot refund
    request: {agent: support-agent, tool: refund_customer, arguments: {amount: 40}}
    expect: {code: CAPABILITY_NOT_GRANTED}
  - name: a large refund passes once, after a person approves it
    steps:
      - request: &large {agent: finance-agent, tool: refund_customer, arguments: {amount: 900}}
        expect: {decision: REQUIRE_APPROVAL}
      - approve: true
        request: *large
        expect: {decision: ALLOW}
      - request: *large
        expect: {decision: REQUIRE_APPROVAL}
  - name: splitting an order's refund does not get past the person
    steps:
      - request: &half {agent: finance-agent, tool: refund_customer, arguments: {order_id: A17, amount: 500}}
        expect: {decision: ALLOW}
      - {request: *half, expect: {rule_id: split-refunds}}
      - advance: 25h
        request: {agent: finance-agent, tool: refund_customer, arguments: {order_id: A17, amount: 1}}
        expect: {rule_id: split-refunds}
      - request: {agent: finance-agent, tool: refund_customer, arguments: {order_id: B4, amount: 500}}
        expect: {decision: ALLOW}
  - name: leaving the order out does not get past the day's total
    steps:
      - request: &most {agent: finance-agent, tool: refund_customer, arguments: {amount: 4500}}
        expect: {decision: REQUIRE_APPROVAL}
      - {approve: true, request: *most, expect: {decision: ALLOW}}
      - request: &unnamed {agent: finance-agent, tool: refund_customer, arguments: {amount: 500}}
        expect: {decision: ALLOW}
      - {request: *unnamed, expect: {rule_id: daily-refunds}}
