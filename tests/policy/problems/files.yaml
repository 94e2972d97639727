a tool twice:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          coerce: true
    b.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          coerce: false
  problems:
    - at: b.yaml:4:3
      cause: "the tool 'pay' is already defined at a.yaml:4"
      fix: "define it once; top-level rules can add to it"

a role twice:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
      roles: {support: {}, boss: {}}
    b.yaml: |
      roles: {boss: {includes: [support]}}
  problems:
    - at: b.yaml:1:9
      cause: "the role 'boss' is declared differently at a.yaml:7"
      fix: "declare it once"

a session key twice:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
      session: {every: 1h}
    b.yaml: |
      session: {every: 2h}
  problems:
    - at: b.yaml:1:18
      cause: "the session's 'every' has another value at a.yaml:7"
      fix: "set it in one file only"

a missing include:
  files:
    a.yaml: |
      include: [base.yml]
    base.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
  problems:
    - at: a.yaml:1:11
      cause: "there is no policy at 'base.yml'"
      fix: "did you mean 'base.yaml'?"

a broken file hides no more:
  files:
    a.yaml: |
      version: 1
      tools: [
    b.yaml: |
      rules: [{id: r, then: deny, tools: [pay]}]
  problems:
    - at: a.yaml:3:1
      cause: "not valid YAML: did not find expected node content while parsing a flow node"
      fix: "close each [ and {, put commas between items, and quote text that has any of []{},"

faults in two files:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          timeout: 1
    b.yaml: |
      session: {idle: 1}
  problems:
    - at: a.yaml:5:14
      cause: "'timeout' must be a duration, not the number 1"
      fix: "add a unit (ms, s, m, h or d), as in 1s"
    - at: b.yaml:1:17
      cause: "'idle' must be a duration, not the number 1"
      fix: "add a unit (ms, s, m, h or d), as in 1s"

a fault in a schema file:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          schema: {$ref: pay.json}
    pay.json: |
      {
        "type": "object",
        "requird": []
      }
  problems:
    - at: pay.json:3:3
      cause: "unknown schema keyword 'requird'"
      fix: "did you mean 'required'?"

a misnamed test file:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
    a_test.yaml: |
      tests: []
  problems:
    - at: a_test.yaml:1:1
      cause: "this is a test file, not a policy"
      fix: "a test file's name ends in .test.yaml, and it is run by callgate test"
