# Outside 09:00 to 17:00, Monday to Friday, a deployment needs a person.
# Choose the zone of these hours with `--time-zone`, for `remit serve` and `remit test` alike.

capabilities:
  - id: service.deploy

tools:
  - {key: deploy, required_capability: service.deploy}

agents:
  - {name: releaser, capabilities: [service.deploy], tools: [deploy]}

rules:
  - id: after-hours
    when:
      operator: and
      children:
        - {field: capability, operator: eq, value: service.deploy}
        - operator: or
          children:
            - {field: time.weekday, operator: in, value: [sat, sun]}
            - {field: time.hour, operator: lt, value: 9}
            - {field: time.hour, operator: gte, value: 17}
    then: {decision: REQUIRE_APPROVAL, reason: Deployments outside business hours need approval.}

# These times suit a server in UTC. For another zone, write its offset in place of Z.
tests:
  - name: a Monday, from before opening to closing
    steps:
      - at: 2030-01-07T08:59:00Z
        request: &deploy {agent: releaser, tool: deploy}
        expect: {rule_id: after-hours}
      - {at: "2030-01-07T09:00:00Z", request: *deploy, expect: {decision: ALLOW}}
      - {at: "2030-01-07T16:59:00Z", request: *deploy, expect: {decision: ALLOW}}
      - {at: "2030-01-07T17:00:00Z", request: *deploy, expect: {rule_id: after-hours}}
  - name: noon on a Sunday
    at: 2030-01-13T12:00:00Z
    request: *deploy
    expect: {decision: REQUIRE_APPROVAL}
  - name: noon on a Saturday
    at: 2030-01-12T12:00:00Z
    request: *deploy
    expect: {decision: REQUIRE_APPROVAL}
