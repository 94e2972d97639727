an empty condition:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {}
  problems:
    - at: a.yaml:10:15
      cause: "the condition is empty"
      fix: "add a test, or remove the condition"

an empty any:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {any: []}
  problems:
    - at: a.yaml:10:21
      cause: "'any' is empty"
      fix: "fill it in, or remove it"

no test:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.to: {ignore_case: true}}
  problems:
    - at: a.yaml:10:25
      cause: "there is no test here"
      fix: "add one, as in {present: true}"

a bare value:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.to: bob}
  problems:
    - at: a.yaml:10:25
      cause: "'args.to' must be a mapping, not the text 'bob'"
      fix: "write a path and its tests, such as args.amount: {eq: 5}"

a misspelt test:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.to: {startswith: b}}
  problems:
    - at: a.yaml:10:26
      cause: "unknown key 'startswith' in this test"
      fix: "did you mean 'starts_with'?"

a misspelt root:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {arg.to: {eq: b}}
  problems:
    - at: a.yaml:10:16
      cause: "'arg.to' must start with args, caller or session"
      fix: "did you mean 'args.to'?"

a misspelt any:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {anyof: [{args.to: {eq: b}}]}
  problems:
    - at: a.yaml:10:16
      cause: "unknown key 'anyof' in this condition"
      fix: "did you mean 'any'?"

a misspelt argument:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.amont: {gt: 5}}
  problems:
    - at: a.yaml:10:16
      cause: "the schema of 'pay' rules out 'args.amont'"
      fix: "did you mean 'amount'?"

an index:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {"args.tags[0]": {eq: a}}
  problems:
    - at: a.yaml:10:16
      cause: "'args.tags[0]' is not a path"
      fix: "write args.name, or args.items[*].name for a list"

a quoted number:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.amount: {gt: "5"}}
  problems:
    - at: a.yaml:10:34
      cause: "'gt' must be a number, not the text '5'"
      fix: "write digits only, with no quotes, unit or separators"

a number for text:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.to: {in: [bob, 5]}}
  problems:
    - at: a.yaml:10:36
      cause: "'args.to' is text, so it is never the number 5"
      fix: "if it is text, quote it"

an order on text:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.to: {gt: 5}}
  problems:
    - at: a.yaml:10:26
      cause: "'gt' tests a number, but 'args.to' is text"
      fix: "use another test, or change the schema"

an order on items that are text:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.tags: {each: {gt: 5}}}
  problems:
    - at: a.yaml:10:35
      cause: "'gt' tests a number, but 'args.tags[*]' is text"
      fix: "use another test, or change the schema"

a scalar test on a list path:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {"args.tags[*]": {eq: a}}
  problems:
    - at: a.yaml:10:37
      cause: "'args.tags[*]' is a list, so it is never the text 'a'"
      fix: "test its items with has, each or some, as in {each: {eq: ...}}"

roles are a list:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {caller.roles: {eq: support}}
  problems:
    - at: a.yaml:10:35
      cause: "'caller.roles' is a list, so it is never the text 'support'"
      fix: "test its items with has, each or some, as in {each: {eq: ...}}"

null:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.to: {eq: null}}
  problems:
    - at: a.yaml:10:30
      cause: "null cannot be compared"
      fix: "use {present: false} or {present: true}"

an undeclared role:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {caller.roles: {has: suport}}
      roles: {support: {}}
  problems:
    - at: a.yaml:10:36
      cause: "undeclared role 'suport'"
      fix: "did you mean 'support'?"

an unknown tool:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {session.called: {has: pey}}
  problems:
    - at: a.yaml:10:38
      cause: "unknown tool 'pey'"
      fix: "did you mean 'pay'?"

nothing remembered:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.to: {same_as: session.user}}
  problems:
    - at: a.yaml:10:35
      cause: "no tool remembers 'user'"
      fix: "add it to a tool's 'remember'"

one_of a single value:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.to: {one_of: caller.id}}
  problems:
    - at: a.yaml:10:34
      cause: "'one_of' needs a list, but 'caller.id' is text"
      fix: "use same_as"

same_as another type:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.amount: {same_as: caller.id}}
  problems:
    - at: a.yaml:10:39
      cause: "'args.amount' is a number, but 'caller.id' is text"
      fix: "compare values of one type"

a URL for a host:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.to: {host_in: "https://acme.example"}}
  problems:
    - at: a.yaml:10:35
      cause: "'https://acme.example' is not a host"
      fix: "write acme.example or \"*.acme.example\", with no scheme, port or path"

a star inside a host:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.to: {host_in: [a.example, "a.*.example"]}}
  problems:
    - at: a.yaml:10:47
      cause: "'a.*.example' is not a host"
      fix: "write acme.example or \"*.acme.example\", with no scheme, port or path"

a glob for a folder:
  files:
    a.yaml: |
      version: 1
      tools:
        pay:
          schema: {type: object, properties: {amount: {type: number}, to: {type: string}, tags: {type: array, items: {type: string}}}}
          roles: [support]
          retry: read_only
          rules:
            - id: r
              then: deny
              when: {args.to: {under: "/srv/*"}}
  problems:
    - at: a.yaml:10:33
      cause: "'/srv/*' is not a folder"
      fix: "write /srv/docs, with no *"
