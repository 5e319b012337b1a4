# For `webhook -template`, run in this folder. Without FENCE_TOKEN there is no hook, and it ends.
# {{ with getenv "FENCE_TOKEN" }}
- id: fence
  http-methods: [POST]
  trigger-rule:
    match:
      type: value
      value: {{ printf "%q" . }}
      parameter: {source: url, name: token}
  trigger-rule-mismatch-http-response-code: 403
  execute-command: ./fence-node
  pass-arguments-to-command:
    - {source: payload, name: node}
  # With these, webhook waits for the command, and answers 500 if it fails.
  include-command-output-in-response: true
  include-command-output-in-response-on-error: true
# {{ end }}
