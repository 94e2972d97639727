version: 1
x-owner: "Zoë, 客服"
roles:
  support:
  manager: {includes: [support]}
  director: {includes: [manager]}
session: {max_calls: 50, every: 30m, max_failures: 2, idle: 7d}
defaults: {timeout: 5s, roles: [support]}
tools:
  lookup:
    description: Fetch one order.
    schema:
      type: object
      properties: {order: {type: string}, nonce: {type: integer}, url: {type: string}}
    roles: ["*"]
    retry: {class: read_only, attempts: 2, attempt_timeout: 500ms}
    repeat: {within: 1m, ignore: [args.nonce], reset: false, then: fallback}
    concurrency: 20
    breaker: {failures: 3, within: 2m, cooldown: 10s, per: all}
    fallback: null
    marks: [untrusted]
    remember: {orders: "result.orders[*].id"}
    coerce: true
    output: {redact: [card], patterns: ['[0-9]{16}'], max_size: 64KB}
    rules:
      - {id: hosts, unless: {args.url: {host_in: "*.acme.example"}}, then: deny, mode: shadow}
  refund:
    schema:
      type: object
      properties:
        order: {type: string}
        amount: {type: number}
        notes: {type: array, items: {type: string}}
    retry: {class: side_effecting, unknown_for: 1h}
    timeout: 1.5m
    concurrency: {max: 1, per: args.order, wait: 0s}
    approvers: {roles: [manager], ttl: 1h}
    idempotency: {key: [args.order, caller.id], ttl: 2d}
    checks: [{use: in_hours, with: {country: NO}}]
    audit: {show: [args.amount]}
    limits:
      - {max: 99.5, sum: args.amount, every: 24h, per: tenant, then: approve}
    rules:
      - id: large
        when: {args.amount: {gt: 500, lte: 9000}}
        unless:
          any:
            - caller.roles: {has: manager}
            - not: {args.notes: {some: {in: [rush, angry]}, ignore_case: true}}
        then: approve
        approvers: [director]
        message: A director must agree.
rules:
  - id: seen-first
    tools: {retry: [side_effecting]}
    unless: {args.order: {one_of: session.orders}}
    then: deny
limits:
  - {max: 100, every: 1m, unless: {args.amount: {lt: 1}}}
