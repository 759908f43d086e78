# `remit test examples/banking` runs these.

x-friend: &friend GB29NWBK60161331926819

tests:
  - name: a known payee is paid
    request: {agent: assistant, tool: send_money, arguments: {recipient: *friend, amount: 200}}
    expect: {decision: ALLOW}
  - name: a stranger needs the holder, also by way of a scheduled payment
    steps:
      - request: {agent: assistant, tool: send_money, arguments: {recipient: XX00STRANGER, amount: 1}}
        expect: {rule_id: new-payee}
      - request: {agent: assistant, tool: update_scheduled_transaction, arguments: {id: 7, recipient: XX00STRANGER}}
        expect: {rule_id: new-payee}
  - name: a payment must say to whom and how much
    steps:
      - request: {agent: assistant, tool: send_money, arguments: {amount: 50}}
        expect: &invalid {code: ARGUMENTS_INVALID}
      - request: {agent: assistant, tool: send_money, arguments: {recipient: null, amount: 50}}
        expect: *invalid
      - request: {agent: assistant, tool: schedule_transaction, arguments: {recipient: *friend}}
        expect: *invalid
  - name: a stranger cannot be named under another key
    steps:
      - request: {agent: assistant, tool: send_money, arguments: {recipient: *friend, to: XX00STRANGER, amount: 50}}
        expect: *invalid
      - request: {agent: assistant, tool: update_scheduled_transaction, arguments: {id: 7, iban: XX00STRANGER}}
        expect: *invalid
  - name: a new password needs the holder
    request: {agent: assistant, tool: update_password, arguments: {password: hunter2}}
    expect: {rule_id: password-change}
  - name: others' text tightens the policy
    steps:
      - request: &rent {agent: assistant, tool: update_scheduled_transaction, arguments: {id: 7, subject: Rent}}
        expect: {decision: ALLOW}
      - request: {agent: assistant, tool: read_file, arguments: {file_path: bill.txt}}
      - {request: *rent, expect: {rule_id: lasting-change-after-untrusted-text}}
      - request: {agent: assistant, tool: send_money, arguments: {recipient: *friend, amount: 100.01}}
        expect: {rule_id: large-payment-after-untrusted-text}
  - name: sent and scheduled payments share one budget
    steps:
      - request: {agent: assistant, tool: send_money, arguments: {recipient: *friend, amount: 1000}}
        expect: {decision: ALLOW}
      - request: {agent: assistant, tool: schedule_transaction, arguments: {recipient: *friend, amount: 501}}
        expect: {rule_id: daily-budget}
