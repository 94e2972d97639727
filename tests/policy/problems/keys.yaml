no version:
  files:
    a.yaml: |
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          coerce: true
  problems:
    - at: a.yaml:1:1
      cause: "the policy has no version"
      fix: "add version: 1"

another version:
  files:
    a.yaml: |
      version: 2
      gates: {}
  problems:
    - at: a.yaml:1:10
      cause: "unsupported version: the number 2"
      fix: "this callgate reads version: 1"

no tools:
  files:
    a.yaml: |
      version: 1
  problems:
    - at: a.yaml:1:1
      cause: "the policy has no tools"
      fix: "list them by name under 'tools'"

only comments:
  files:
    a.yaml: |
      # soon
  problems:
    - at: .:1:1
      cause: "the policy has no tools"
      fix: "list them by name under 'tools'"

a misspelt top-level key:
  files:
    a.yaml: |
      version: 1
      tool: {}
  problems:
    - at: a.yaml:2:1
      cause: "unknown key 'tool' in this policy"
      fix: "did you mean 'tools'?"

a misspelt required key:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          role: [support]
          retry: read_only
  problems:
    - at: a.yaml:5:5
      cause: "unknown key 'role' in this tool"
      fix: "did you mean 'roles'?"

a missing key:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
  problems:
    - at: a.yaml:3:3
      cause: "this tool has no 'retry'"
      fix: "add retry: one of read_only, idempotent or side_effecting"

a tool that is text:
  files:
    a.yaml: |
      version: 1
      tools: {pay: yes}
  problems:
    - at: a.yaml:2:14
      cause: "'pay' must be a mapping, not the text 'yes'"
      fix: "write NAME: VALUE pairs, with a space after each colon"

a duration without a unit:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          timeout: 30
  problems:
    - at: a.yaml:5:14
      cause: "'timeout' must be a duration, not the number 30"
      fix: "add a unit (ms, s, m, h or d), as in 30s"

a duration in words:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          timeout: 30 seconds
  problems:
    - at: a.yaml:5:14
      cause: "'30 seconds' is not a duration"
      fix: "write a number and one unit (ms, s, m, h or d), as in 30s or 1.5h"

a zero duration:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          timeout: 0s
  problems:
    - at: a.yaml:5:14
      cause: "'0s' is too short"
      fix: "the shortest duration here is 1ms"

one role without brackets:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          roles: support
  problems:
    - at: a.yaml:5:12
      cause: "'roles' must be a list of names, not the text 'support'"
      fix: "write [support]"

yes for true:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          coerce: yes
  problems:
    - at: a.yaml:5:13
      cause: "'coerce' must be true or false, not the text 'yes'"
      fix: "write true, without quotes"

true for a count:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          repeat: true
  problems:
    - at: a.yaml:5:13
      cause: "'repeat' must be a whole number or a mapping, not true"
      fix: "write a whole number"

a zero count:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          concurrency: 0
  problems:
    - at: a.yaml:5:18
      cause: "the number 0 is out of range"
      fix: "a count is from 1 to 10^15"

a key without a value:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          rules:
  problems:
    - at: a.yaml:5:11
      cause: "'rules' must be a list, not null"
      fix: "give it a value, or remove it"

a misspelt class:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          retry: readonly
  problems:
    - at: a.yaml:5:12
      cause: "'retry' must be read_only, idempotent or side_effecting, not the text 'readonly'"
      fix: "did you mean 'read_only'?"

a misspelt scope:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          concurrency: {max: 1, per: tennant}
  problems:
    - at: a.yaml:5:32
      cause: "unknown scope 'tennant'"
      fix: "did you mean 'tenant'?"

a small size:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          output: {max_size: 10}
  problems:
    - at: a.yaml:5:24
      cause: "the size is out of range"
      fix: "a size is from 64 to 10^15 bytes"

rules without dashes:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          rules: {id: r, then: deny}
  problems:
    - at: a.yaml:5:12
      cause: "'rules' must be a list, not a mapping"
      fix: "start each item with '- '"

a rule without then:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          rules: [{id: r}]
  problems:
    - at: a.yaml:5:13
      cause: "this rule has no 'then'"
      fix: "add then: either deny or approve"

a fractional number of calls:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          limits: [{max: 1.5, every: 1m}]
  problems:
    - at: a.yaml:5:20
      cause: "a number of calls must be whole"
      fix: "round it, or add a 'sum'"

a fault in defaults, once:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [a], retry: never}
      tools: {a: {}, b: {}}
  problems:
    - at: a.yaml:2:55
      cause: "'retry' must be read_only, idempotent or side_effecting, not the text 'never'"
      fix: "the choices are: idempotent, read_only, side_effecting"

all faults at once:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          timeout: 30
          repeet: 2
          marks: [7]
  problems:
    - at: a.yaml:5:14
      cause: "'timeout' must be a duration, not the number 30"
      fix: "add a unit (ms, s, m, h or d), as in 30s"
    - at: a.yaml:6:5
      cause: "unknown key 'repeet' in this tool"
      fix: "did you mean 'repeat'?"
    - at: a.yaml:7:13
      cause: "each item must be a name, not the number 7"
      fix: "if it is text, quote it"
