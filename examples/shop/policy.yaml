# A shop whose finance agent may refund and look up orders.

capabilities:
  - id: order.read
    name: Read orders
  - id: refund.create
    name: Refund orders
    risk_level: medium

tools:
  - key: order_lookup
    name: Look up an order
    required_capability: order.read
  - key: refund_customer
    name: Refund a customer order
    required_capability: refund.create
    # The decision log keeps no other argument.
    record_arguments: [amount, currency, order_id]
  # Holding refund.create is not enough: no agent below is authorized for this tool.
  - key: refund_bulk
    name: Refund many orders at once
    required_capability: refund.create

agents:
  - name: finance-agent
    labels: {team: finance}
    capabilities: [refund.create, order.read]
    tools: [refund_customer, order_lookup]
  - name: support-agent
    labels: {team: support}
    capabilities: [order.read]
    tools: [order_lookup]

rules:
  - id: refund-cap
    name: No refund is over 5,000
    when:
      operator: and
      children:
        - {field: capability, operator: eq, value: refund.create}
        - {field: arguments.amount, operator: gt, value: 5000}
    then: {decision: BLOCK, reason: Refunds over 5000 are not allowed.}
  - id: refund-floor
    name: A refund is for more than nothing
    when:
      operator: and
      children:
        - {field: capability, operator: eq, value: refund.create}
        - {field: arguments.amount, operator: lte, value: 0}
    then: {decision: BLOCK, reason: A refund must be above zero.}
  - id: big-refunds
    name: Large refunds need a person
    when:
      operator: and
      children:
        - {field: capability, operator: eq, value: refund.create}
        - {field: arguments.amount, operator: gt, value: 500}
    then: {decision: REQUIRE_APPROVAL, reason: Refunds over 500 need approval.}

# A rule sees one call, so these keep a large refund from being split into small ones.
limits:
  - id: split-refunds
    name: An order gets at most 500 without a person
    when:
      operator: and
      children:
        - {field: capability, operator: eq, value: refund.create}
        - {field: arguments.order_id, operator: exists}
        - {field: arguments.amount, operator: lte, value: 500}
    per: [arguments.order_id]
    sum: arguments.amount
    max: 500
    window: 90d
  - id: daily-refunds
    name: An agent refunds at most 5,000 a day
    when:
      operator: and
      children:
        - {field: capability, operator: eq, value: refund.create}
        # Goodwill of up to 40, on no order, is not counted and so waits for no disk. Delete this group to count it.
        - operator: or
          children:
            - {field: arguments.amount, operator: gt, value: 40}
            - {field: arguments.order_id, operator: exists}
    sum: arguments.amount
    max: 5000
    window: 24h
