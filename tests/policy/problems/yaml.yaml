a tab:
  files:
    a.yaml: |
      version: 1
      tools:
      	pay: {}
  problems:
    - at: a.yaml:3:1
      cause: "not valid YAML: found character that cannot start any token while scanning for the next token"
      fix: "indent with spaces, not tabs"

a Markdown fence:
  files:
    a.yaml: |
      ```yaml
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          coerce: true
      ```
  problems:
    - at: a.yaml:1:1
      cause: "not valid YAML: found character that cannot start any token while scanning for the next token"
      fix: "remove the Markdown fence lines"

a bare star:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          roles: [*]
  problems:
    - at: a.yaml:5:14
      cause: "not valid YAML: did not find expected alphabetic or numeric character while scanning an alias"
      fix: "quote a value that starts with *, as in [\"*\"]"

a list path in braces:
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
              when: {args.tags[*]: {each: {eq: a}}}
  problems:
    - at: a.yaml:10:27
      cause: "not valid YAML: did not find expected alphabetic or numeric character while scanning an alias"
      fix: "inside {...} or [...], quote a path that has [*]: \"args.files[*].path\""

an open bracket:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          roles: [support
          timeout: 2s
  problems:
    - at: a.yaml:5:12
      cause: "not valid YAML: did not find expected ',' or ']' while parsing a flow sequence"
      fix: "close each [ and {, put commas between items, and quote text that has any of []{},"

an open quote:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          description: "Pays
          timeout: 2s
  problems:
    - at: a.yaml:5:18
      cause: "not valid YAML: found unexpected end of stream while scanning a quoted scalar"
      fix: "close the quote"

a backslash in double quotes:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          description: "^\d+"
  problems:
    - at: a.yaml:5:20
      cause: "not valid YAML: found unknown escape character while parsing a quoted scalar"
      fix: "put text that has backslashes in single quotes, as in '^\\d+$'"

a colon in text:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          description: Note: pays
  problems:
    - at: a.yaml:5:22
      cause: "not valid YAML: mapping values are not allowed in this context"
      fix: "check the indentation, put a space after each key's colon, and quote text that has ': '"

a full-width colon:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          coerce: true
          timeout：2s
          repeat: 3
  problems:
    - at: a.yaml:6:5
      cause: "not valid YAML: could not find expected ':' while scanning a simple key"
      fix: "this has a full-width colon; type ':' and a space"

a full-width colon on the first key:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          timeout：2s
          repeat: 3
  problems:
    - at: a.yaml:5:12
      cause: "not valid YAML: mapping values are not allowed in this context"
      fix: "this has a full-width colon; type ':' and a space"

a full-width colon on the only key:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          timeout：2s
  problems:
    - at: a.yaml:5:5
      cause: "'pay' must be a mapping, not the text 'timeout：2s'"
      fix: "this has a full-width colon; type ':' and a space"

a full-width comma:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          roles: [support，manager]
  problems:
    - at: a.yaml:5:13
      cause: "'support，manager' has a character that only looks like YAML's"
      fix: "this has a full-width comma; type ',', or quote the text"

a no-break space after a colon:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          coerce: true
          timeout: 2s
  problems:
    - at: a.yaml:6:5
      cause: "not valid YAML: could not find expected ':' while scanning a simple key"
      fix: "this has a no-break, full-width or invisible space; type an ordinary space"

no-break spaces as indentation:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay: {}
  problems:
    - at: a.yaml:4:1
      cause: "'\\xa0\\xa0pay' has a character that only looks like YAML's"
      fix: "this has a no-break, full-width or invisible space; type an ordinary space, or quote the text"

curly quotes:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          roles: [“support”]
  problems:
    - at: a.yaml:5:13
      cause: "curly quotes do not quote in YAML"
      fix: "use straight quotes: \"...\""

a second document:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          coerce: true
      ---
      version: 1
  problems:
    - at: a.yaml:7:1
      cause: "a second YAML document"
      fix: "move it to a file of its own"

a duplicate key:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          timeout: 1s
          timeout: 2s
  problems:
    - at: a.yaml:6:5
      cause: "duplicate key 'timeout', first on line 5"
      fix: "keep one of them"

a tag:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          fallback: !!python/object:os.system x
  problems:
    - at: a.yaml:5:15
      cause: "the YAML tag '!!python/object:os.system' is not supported"
      fix: "if it is text, quote it"

infinity:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          fallback: .inf
  problems:
    - at: a.yaml:5:15
      cause: "'.inf' is not a finite number"
      fix: "if it is text, quote it"

a recursive alias:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          fallback: &a [*a]
  problems:
    - at: a.yaml:5:19
      cause: "the alias '*a' is inside its own anchor"
      fix: "write the value out"

a merge of text:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          <<: base
  problems:
    - at: a.yaml:5:9
      cause: "'<<' merges only mappings"
      fix: "write <<: *name"

a list for a file:
  files:
    a.yaml: |
      - pay
  problems:
    - at: a.yaml:1:1
      cause: "the file must be a mapping, not a list"
      fix: "write NAME: VALUE pairs, with no '-' or brackets"

a control character:
  files:
    a.yaml: "version: 1\ndefaults: {schema: {type: object}, roles: [support], retry: read_only}\ntools:\n  pay:\n    description: a\u001b[2Jb\n"
  problems:
    - at: a.yaml:5:19
      cause: "a control character"
      fix: "delete it"

no space after a colon:
  files:
    a.yaml: |
      version: 1
      defaults: {schema: {type: object}, roles: [support], retry: read_only}
      tools:
        pay:
          breaker: {failures:2}
  problems:
    - at: a.yaml:5:15
      cause: "unknown key 'failures:2' in this breaker"
      fix: "put a space after the colon"
