rules:
- id: r
  when:
    operator: or
    children:
    - &c {field: arguments.a, operator: in, value: [x, "no"]}
    - {operator: not, children: [*c]}
    - {field: context.b, operator: matches, value: a+}
  then: {decision: BLOCK, reason: x}
