# An agent may read under /srv/docs, apart from hidden files, and may write nothing.

capabilities:
  - id: file.read
  - id: file.write

tools:
  - key: read_file
    required_capability: file.read
    # The rules read only `path`, so no other argument may name a file.
    input_schema: &path {type: object, required: [path], additionalProperties: false, properties: {path: {type: string}}}
  - {key: list_directory, required_capability: file.read, input_schema: *path}
  - {key: write_file, required_capability: file.write}

agents:
  - name: reader
    capabilities: [file.read]
    tools: [read_file, list_directory]

rules:
  - id: docs-only
    when:
      operator: and
      children:
        - {field: capability, operator: eq, value: file.read}
        - {field: arguments.path, operator: not_path_within, value: [/srv/docs]}
    then: {decision: BLOCK, reason: Only /srv/docs may be read.}
  - id: no-hidden-files
    when:
      operator: and
      children:
        - {field: capability, operator: eq, value: file.read}
        - {field: arguments.path, operator: contains, value: /.}
    then: {decision: BLOCK, reason: No part of a path may start with a dot.}

tests:
  - name: a document can be read
    request: {agent: reader, tool: read_file, arguments: {path: /srv/docs/returns.md}}
    expect: {decision: ALLOW}
  - name: nothing can be written
    request: {agent: reader, tool: write_file, arguments: {path: /srv/docs/returns.md}}
    expect: {code: CAPABILITY_NOT_GRANTED}
  - name: dots do not lead out
    request: {agent: reader, tool: read_file, arguments: {path: /srv/docs/../payroll.csv}}
    expect: {rule_id: docs-only}
  - name: a folder with a longer name is another folder
    request: {agent: reader, tool: list_directory, arguments: {path: /srv/docs-private}}
    expect: {rule_id: docs-only}
  - name: a relative path could be anywhere
    request: {agent: reader, tool: read_file, arguments: {path: returns.md}}
    expect: {code: POLICY_UNDECIDABLE}
  - name: hidden files stay hidden
    request: {agent: reader, tool: read_file, arguments: {path: /srv/docs/.env}}
    expect: {rule_id: no-hidden-files}
  - name: a second path cannot ride along
    request: {agent: reader, tool: read_file, arguments: {path: /srv/docs/returns.md, paths: [/etc/passwd]}}
    expect: {code: ARGUMENTS_INVALID}
  - name: a listing must say of what
    request: {agent: reader, tool: list_directory}
    expect: {code: ARGUMENTS_INVALID}
