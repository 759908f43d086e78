# A web page can tell an agent what to do, so a session that has read one sends no email.

capabilities:
  - id: email.send

tools:
  - {key: fetch_page, required_capability: web_fetch, marks: [read_web]}
  - {key: send_email, required_capability: email.send}

agents:
  - name: assistant
    capabilities: [web_fetch, email.send]
    tools: [fetch_page, send_email]

rules:
  - id: no-email-after-browsing
    when:
      operator: and
      children:
        - {field: capability, operator: eq, value: email.send}
        - {field: session.marks, operator: contains, value: read_web}
    then: {decision: BLOCK, reason: "This session has read the web, so it cannot send email."}

tests:
  - name: browsing ends email for that session only
    steps:
      - request: &email {agent: assistant, tool: send_email, session_id: first}
        expect: {decision: ALLOW}
      - request: &browse {agent: assistant, tool: fetch_page, session_id: first}
        expect: {decision: ALLOW}
      - request: *email
        expect: {rule_id: no-email-after-browsing}
      - request: {agent: assistant, tool: send_email, session_id: second}
        expect: {decision: ALLOW}
  - name: leaving the session out does not help
    steps:
      - request: *browse
      - request: {agent: assistant, tool: send_email}
        expect: {rule_id: no-email-after-browsing}
  - name: nor does browsing outside the session
    steps:
      - request: {agent: assistant, tool: fetch_page}
      - request: *email
        expect: {rule_id: no-email-after-browsing}
