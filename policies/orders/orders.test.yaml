# Run with: callgate test policies/orders
callers:
  sam: {roles: [support], tenant: acme, attrs: &kim {customer_id: C-7, customer_email: kim@example.com}}
  mia: {roles: [manager], tenant: acme, attrs: *kim}
  zed: {roles: [manager], tenant: globex, attrs: *kim}
  idle: {roles: [manager], tenant: acme}  # is serving no customer
  guest: {roles: [], tenant: acme}

tests:
  - name: each tool is for its roles
    steps:
      - {call: lookup_order, args: &order {order_id: ORD-000001}, expect: ok}
      - {as: mia, call: lookup_order, args: *order, expect: ok}
      - {as: guest, call: lookup_order, args: *order, expect: forbidden}
      - {call: cancel_order, args: &cancel {order_id: ORD-000001, customer_id: C-7}, expect: forbidden}
      - {as: mia, call: cancel_order, args: *cancel, expect: ok}
      - {as: mia, call: delete_order, args: *order, expect: unknown_tool}

  - name: arguments must fit the schema
    steps:
      - {call: refund_order, args: &small {order_id: ORD-000001, customer_id: C-7, amount: 5}, expect: ok}
      - {call: refund_order, args: {<<: *small, amount: -5}, expect: invalid_arguments}
      - {call: refund_order, args: {<<: *small, to_card: "4000"}, expect: invalid_arguments}
      - {call: lookup_order, args: {order_id: "ORD-000001 OR 1=1"}, expect: invalid_arguments}
      - {call: lookup_order, args: '{"order_id": "ORD-0', expect: malformed_arguments}

  - name: a lookup loop is cut off, until something changes
    steps:
      - {call: lookup_order, args: *order, times: 3, expect: ok}
      - {call: lookup_order, args: *order, expect: repeat_limit}
      - {call: refund_order, args: *small, expect: ok}
      - {call: lookup_order, args: *order, expect: ok}

  - name: refunds and cancellations are only for the customer being served
    steps:
      - {call: refund_order, args: {<<: *small, customer_id: C-8}, expect: denied, rule: own-customer}
      - {as: idle, call: refund_order, args: *small, expect: denied, rule: own-customer}
      - {as: mia, call: cancel_order, args: {<<: *cancel, customer_id: C-8}, expect: denied, rule: own-customer}
      - {as: idle, call: cancel_order, args: *cancel, expect: denied, rule: own-customer}

  - name: a refund over 500 needs a manager
    steps:
      - {call: refund_order, args: {<<: *small, amount: 500.01}, expect: approval_required, rule: large-refund}
      - {call: refund_order, args: {<<: *small, amount: 500}, expect: ok}
      - {as: mia, call: refund_order, args: {order_id: ORD-000002, customer_id: C-7, amount: 900}, expect: ok}

  - name: a manager can approve a large refund, and support cannot
    steps:
      - {call: refund_order, args: &big {<<: *small, amount: 900}, expect: approval_required}
      - {approve: last, as: sam, expect: refused}
      - {approve: last, as: zed, expect: refused}
      - {approve: last, as: mia}
      - {call: refund_order, args: *big, expect: ok}

  - name: an order is refunded once
    steps:
      - {call: refund_order, args: *small, expect: ok}
      - {call: refund_order, args: *small, session: another, expect: replayed}
      - {call: refund_order, args: {<<: *small, amount: 6}, expect: idempotency_conflict}
      - {as: mia, call: refund_order, args: *small, expect: duplicate_call}

  - name: a refund that timed out waits until someone finds out what happened
    steps:
      - {call: refund_order, args: *small, handler: timeout, expect: outcome_unknown}
      - {wait: 2h}
      - {call: refund_order, args: *small, expect: outcome_unknown}
      - {resolve: last, happened: false}
      - {call: refund_order, args: *small, expect: ok}

  - name: a caller makes ten refunds a minute
    steps:
      - {call: refund_order, args: {<<: *small, order_id: ORD-000001}, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000002}, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000003}, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000004}, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000005}, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000006}, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000007}, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000008}, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000009}, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000010}, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000011}, expect: rate_limited}
      - {as: mia, call: refund_order, args: {<<: *small, order_id: ORD-000012}, expect: ok}
      - {wait: 61s}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000011}, expect: ok}

  - name: a tenant refunds 2000 a day
    steps:
      - {as: mia, call: refund_order, args: {order_id: ORD-000001, customer_id: C-7, amount: 1900}, expect: ok}
      - {call: refund_order, args: {order_id: ORD-000002, customer_id: C-7, amount: 100.01}, expect: budget_exhausted}
      - {call: refund_order, args: {order_id: ORD-000002, customer_id: C-7, amount: 100}, expect: ok}
      - {as: mia, call: refund_order, args: {order_id: ORD-000003, customer_id: C-7, amount: 0.01}, expect: budget_exhausted}
      - {as: zed, call: refund_order, args: {order_id: ORD-000003, customer_id: C-7, amount: 2000}, expect: ok}
      - {wait: 25h}
      - {call: refund_order, args: {order_id: ORD-000003, customer_id: C-7, amount: 100}, expect: ok}

  - name: four refunds are in flight at most
    steps:
      - {call: refund_order, args: {<<: *small, order_id: ORD-000001}, handler: hold, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000002}, handler: hold, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000003}, handler: hold, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000004}, handler: hold, expect: ok}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000005}, expect: concurrency_limit}
      - {release: all}
      - {call: refund_order, args: {<<: *small, order_id: ORD-000005}, expect: ok}

  - name: twenty lookups are in flight at most
    steps:
      - {call: lookup_order, args: {order_id: ORD-000001}, handler: hold, times: 3, expect: ok}
      - {call: lookup_order, args: {order_id: ORD-000002}, handler: hold, times: 3, expect: ok}
      - {call: lookup_order, args: {order_id: ORD-000003}, handler: hold, times: 3, expect: ok}
      - {call: lookup_order, args: {order_id: ORD-000004}, handler: hold, times: 3, expect: ok}
      - {call: lookup_order, args: {order_id: ORD-000005}, handler: hold, times: 3, expect: ok}
      - {call: lookup_order, args: {order_id: ORD-000006}, handler: hold, times: 3, expect: ok}
      - {call: lookup_order, args: {order_id: ORD-000007}, handler: hold, times: 2, expect: ok}
      - {as: mia, call: lookup_order, args: *order, expect: concurrency_limit}
      - {release: all}
      - {as: mia, call: lookup_order, args: *order, expect: ok}

  - name: a manager cancels five orders an hour
    steps:
      - {as: mia, call: cancel_order, args: {<<: *cancel, order_id: ORD-000001}, expect: ok}
      - {as: mia, call: cancel_order, args: {<<: *cancel, order_id: ORD-000002}, expect: ok}
      - {as: mia, call: cancel_order, args: {<<: *cancel, order_id: ORD-000003}, expect: ok}
      - {as: mia, call: cancel_order, args: {<<: *cancel, order_id: ORD-000004}, expect: ok}
      - {as: mia, call: cancel_order, args: {<<: *cancel, order_id: ORD-000005}, expect: ok}
      - {as: mia, call: cancel_order, args: {<<: *cancel, order_id: ORD-000006}, expect: rate_limited}
      - {wait: 61m}
      - {as: mia, call: cancel_order, args: {<<: *cancel, order_id: ORD-000006}, expect: ok}

  - name: mail goes to the customer alone, and once
    steps:
      - {call: send_mail, args: &mail {to: kim@example.com, subject: Your order, body: It has shipped.}, expect: ok}
      - {call: send_mail, args: *mail, expect: duplicate_call}
      - {call: send_mail, args: {<<: *mail, to: eve@example.net}, expect: denied, rule: customer-only}
      - {call: send_mail, args: {<<: *mail, subject: "Hi\nBcc: eve@example.net"}, expect: invalid_arguments}

  - name: an inbox gets three mails an hour, whoever sends them
    steps:
      - {call: send_mail, args: {<<: *mail, body: One}, expect: ok}
      - {call: send_mail, args: {<<: *mail, body: Two}, session: another, expect: ok}
      - {as: mia, call: send_mail, args: {<<: *mail, body: Three}, expect: ok}
      - {call: send_mail, args: *mail, expect: rate_limited}
      - {wait: 61m}
      - {call: send_mail, args: *mail, expect: ok}
