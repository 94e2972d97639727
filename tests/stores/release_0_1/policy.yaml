version: 1
session: {max_calls: 20}
defaults: {roles: [agent], retry: read_only, schema: {type: object}}
tools:
  search: {limits: [{max: 2, every: 1h, per: tenant}]}
  read: {repeat: 1, marks: [untrusted], remember: {customer: result.customer, orders: "result.orders[*]"}}
  send:
    rules:
      - {id: tainted, when: {session.marks: {has: untrusted}, args.to: {eq: outside}}, then: deny}
      - {id: read-first, unless: {session.called: {has: read}}, then: deny}
      - {id: customer, unless: {args.customer: {same_as: session.customer}}, then: deny}
      - {id: order, unless: {args.order: {one_of: session.orders}}, then: deny}
  flaky: {breaker: {failures: 2, within: 1h, cooldown: 10m}}
  export: {concurrency: 1, timeout: 5m}
  refund:
    retry: side_effecting
    idempotency: {key: [args.order]}
    limits: [{max: 100.5, sum: args.amount, every: 24h}]
  notify: {retry: side_effecting}
  invite:
    retry: side_effecting
    schema:
      type: object
      properties: {id: {type: string, format: uuid}, to: {type: string, format: email}}
      required: [id, to]
    idempotency: {key: [args.id]}
    limits: [{max: 1, every: 1h, per: args.to}]
  open_case:
    retry: side_effecting
    idempotency: {key: [args.id]}
    remember: {accused: result.accused, case: result.case}
    output: {redact: [accused]}
  testify: {rules: [{id: accused, when: {args.name: {same_as: session.accused}}, then: deny}]}
  close_case: {rules: [{id: case, unless: {args.case: {same_as: session.case}}, then: deny}]}
  wire:
    approvers: [manager]
    rules:
      - {id: always, then: approve}
      - {id: large, when: {args.amount: {present: true, gt: 100}}, then: approve, approvers: [finance]}
