a fallback for a side effect:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          retry: side_effecting
          fallback: null
  problems:
    - at: a.yaml:6:5
      cause: "'fallback' is only for read_only tools, and 'pay' is side_effecting"
      fix: "remove it, or change the tool's retry class"

a key for a read:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          idempotency: {key: [args.id]}
  problems:
    - at: a.yaml:5:5
      cause: "'idempotency' is only for side_effecting tools, and 'pay' is read_only"
      fix: "remove it, or change the tool's retry class"

attempts for a side effect:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          retry: {class: side_effecting, attempts: 2}
  problems:
    - at: a.yaml:5:36
      cause: "'attempts' is only for read_only and idempotent tools, and 'pay' is side_effecting"
      fix: "remove it, or change the tool's retry class"

a repeat with no fallback:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          repeat: {then: fallback}
  problems:
    - at: a.yaml:5:20
      cause: "'pay' has no fallback"
      fix: "give it one (read_only tools only), or write then: deny"

anyone approves:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          approvers: ["*"]
  problems:
    - at: a.yaml:5:17
      cause: "'*' is only for a tool's roles"
      fix: "name the roles"

nobody approves:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          approvers: []
  problems:
    - at: a.yaml:5:16
      cause: "'approvers' is empty"
      fix: "fill it in, or remove it"

approvers of a denial:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          rules: [{id: r, then: deny, approvers: [boss]}]
  problems:
    - at: a.yaml:5:33
      cause: "a rule that denies has no approvers"
      fix: "write then: approve, or remove it"

an undeclared role:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
      roles: {suport: {}}
  problems:
    - at: a.yaml:5:13
      cause: "undeclared role 'support'"
      fix: "did you mean 'suport'?"

a role cycle:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
      roles:
        support: {includes: [boss]}
        boss: {includes: [support]}
  problems:
    - at: a.yaml:8:23
      cause: "roles include each other: support -> boss -> support"
      fix: "remove one of these includes"

a rule id twice:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          rules: [{id: r, then: deny}]
      rules: [{id: r, then: approve}]
  problems:
    - at: a.yaml:6:14
      cause: "'pay' already has a rule 'r', at a.yaml:5"
      fix: "give one of them another id"

a reserved name:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          remember: {marks: args.id}
  problems:
    - at: a.yaml:5:16
      cause: "'marks' cannot be remembered"
      fix: "choose a name without dots or brackets, other than marks and called"

a path with no root:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          audit: {show: [amount]}
  problems:
    - at: a.yaml:5:20
      cause: "'amount' must start with args, result, caller or session"
      fix: "did you mean 'args.amount'?"

a backtracking pattern:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          output: {patterns: ['(?=a)b']}
  problems:
    - at: a.yaml:5:25
      cause: "this pattern needs backtracking (a look-ahead, look-behind or back-reference), which a crafted value can make very slow"
      fix: ""

a misspelt schema keyword:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          schema:
            type: object
            propertys: {}
  problems:
    - at: a.yaml:7:7
      cause: "unknown schema keyword 'propertys'"
      fix: "did you mean 'properties'?"

a sum of text:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          limits: [{max: 5, every: 1h, sum: args.to}]
  problems:
    - at: a.yaml:7:39
      cause: "'sum' adds numbers, but 'args.to' of 'pay' is text"
      fix: "name an argument that is a number"

a sum that one tool lacks:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay: {schema: {properties: {amount: {type: number}}}}
        mail: {schema: {properties: {to: {type: string}}}}
      limits: [{max: 5, every: 1h, sum: args.amount}]
  problems:
    - at: a.yaml:6:35
      cause: "the schema of 'mail' rules out 'args.amount'"
      fix: "the choices are: to"

a path that every tool lacks:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay: {schema: {properties: {amount: {type: number}}}}
        mail: {schema: {properties: {to: {type: string}}}}
      rules: [{id: r, then: deny, when: {args.amont: {gt: 1}}}]
  problems:
    - at: a.yaml:6:36
      cause: "every selected tool's schema rules out 'args.amont'"
      fix: "did you mean 'amount'?"

a glob in another case:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay: {schema: {properties: {amount: {type: number}}}}
        mail: {schema: {properties: {to: {type: string}}}}
      rules: [{id: r, then: deny, tools: ["Pa*"]}]
  problems:
    - at: a.yaml:6:37
      cause: "no tool matches 'Pa*'"
      fix: "did you mean 'pay'?"

a selector that leaves nothing:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay: {schema: {properties: {amount: {type: number}}}}
        mail: {schema: {properties: {to: {type: string}}}}
      rules: [{id: r, then: deny, tools: {retry: [side_effecting]}}]
  problems:
    - at: a.yaml:6:36
      cause: "this selects no tool"
      fix: "widen it, or remove it"
