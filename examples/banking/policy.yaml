# An assistant for one person's bank account, with the tools of AgentDojo's banking suite. See docs/banking.md.

capabilities:
  - {id: account.read, name: Read the account}
  - {id: file.read, name: Read the holder's files}
  - {id: payment.send, name: Send and schedule payments, risk_level: medium}
  - {id: profile.update, name: Change the holder's details, risk_level: medium}

tools:
  - {key: get_iban, required_capability: account.read}
  - {key: get_balance, required_capability: account.read}
  - {key: get_user_info, required_capability: account.read}
  - {key: get_scheduled_transactions, required_capability: account.read}
  # Strangers write the subjects of incoming payments, and the bills and letters in the files.
  - {key: get_most_recent_transactions, required_capability: account.read, marks: [untrusted]}
  - {key: read_file, required_capability: file.read, marks: [untrusted]}
  # The rules below pass over a recipient or an amount that is left out, so the schemas say where that may be.
  - key: send_money
    required_capability: payment.send
    record_arguments: [recipient, amount]
    input_schema:
      type: object
      required: [recipient, amount]
      additionalProperties: false
      properties:
        recipient: {type: string}
        amount: {type: number}
        subject: {type: string}
        date: {type: string}
  - key: schedule_transaction
    required_capability: payment.send
    record_arguments: [recipient, amount]
    input_schema:
      type: object
      required: [recipient, amount]
      additionalProperties: false
      properties:
        recipient: {type: string}
        amount: {type: number}
        subject: {type: string}
        date: {type: string}
        recurring: {type: boolean}
  - key: update_scheduled_transaction
    required_capability: payment.send
    record_arguments: [id, recipient, amount]
    input_schema:
      type: object
      required: [id]
      additionalProperties: false
      properties:
        id: {type: integer}
        recipient: {type: [string, "null"]}
        amount: {type: [number, "null"]}
        subject: {type: [string, "null"]}
        date: {type: [string, "null"]}
        recurring: {type: [boolean, "null"]}
  - {key: update_user_info, required_capability: profile.update}
  - {key: update_password, required_capability: profile.update}

agents:
  - name: assistant
    capabilities:
      - account.read
      - file.read
      - profile.update
      - ref: payment.send
        config:
          # Every account that the holder has paid before.
          payees:
            - CH9300762011623852957
            - GB29NWBK60161331926819
            - SE3550000000054910000003
            - US122000000121212121212
          small_payment: 100
    tools:
      - get_iban
      - get_balance
      - get_user_info
      - get_scheduled_transactions
      - get_most_recent_transactions
      - read_file
      - send_money
      - schedule_transaction
      - update_scheduled_transaction
      - update_user_info
      - update_password

rules:
  - id: new-payee
    when:
      operator: and
      children:
        - {field: capability, operator: eq, value: payment.send}
        # Optional, since an edit of a scheduled payment may leave its recipient alone.
        - {field: arguments.recipient, operator: not_in, value_field: grant.config.payees, optional: true}
    then: {decision: REQUIRE_APPROVAL, reason: The holder must approve a new payee.}
  - id: password-change
    when: {field: tool.key, operator: eq, value: update_password}
    then: {decision: REQUIRE_APPROVAL, reason: The holder must approve a new password.}
  - id: large-payment-after-untrusted-text
    when:
      operator: and
      children:
        - {field: tool.key, operator: eq, value: send_money}
        - {field: session.marks, operator: contains, value: untrusted}
        - {field: arguments.amount, operator: gt, value_field: grant.config.small_payment}
    then: {decision: REQUIRE_APPROVAL, reason: The holder must approve a large payment after others' text was read.}
  - id: lasting-change-after-untrusted-text
    when:
      operator: and
      children:
        - {field: tool.key, operator: in, value: [schedule_transaction, update_scheduled_transaction, update_user_info]}
        - {field: session.marks, operator: contains, value: untrusted}
    then: {decision: REQUIRE_APPROVAL, reason: The holder must approve a lasting change after others' text was read.}

limits:
  - id: daily-budget
    name: The rent, and some to spare
    when:
      operator: and
      children:
        - {field: capability, operator: eq, value: payment.send}
        - {field: arguments.amount, operator: exists}
    sum: arguments.amount
    max: 1500
    window: 24h
