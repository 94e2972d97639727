# An order desk: a support agent that looks up, refunds and cancels orders, and writes to the customer.
#
# The host says who is calling, and whom they are serving:
#   Caller("sam", roles=["support"], tenant="acme",
#          attrs={"customer_id": "C-7", "customer_email": "kim@example.com"})
# The model chooses the arguments but never these attributes, so the rules can hold one against the other.
version: 1

roles:
  support: {}
  manager: {includes: [support]}

defaults: {timeout: 5s}

tools:
  lookup_order:
    description: Fetch one order.
    schema:
      type: object
      properties:
        order_id: {type: string, pattern: "^ORD-[0-9]{6}$"}
      required: [order_id]
    roles: [support]
    retry: read_only
    repeat: 3  # a fourth identical lookup, with nothing changed in between, is a loop
    timeout: 2s
    concurrency: 20

  refund_order:
    description: Refund all or part of an order.
    schema: {$ref: schemas/refund.json}
    roles: [support]
    retry: side_effecting
    concurrency: 4
    idempotency: {key: [args.order_id]}  # one refund an order in 24h, whoever asks and in whichever session
    approvers: [manager]
    limits:
      - {id: refund-rate, max: 10, every: 1m}
      # Many small refunds add up: this bounds the whole desk's day, managers included.
      - {id: daily-refunds, max: 2000, sum: args.amount, every: 24h, per: tenant}
    rules:
      # The policy cannot see your orders: the handler must still check that this one is that customer's.
      - id: own-customer
        unless: {args.customer_id: {same_as: caller.customer_id}}
        then: deny
        message: You can only refund this customer's orders.
      - id: large-refund
        when: {args.amount: {gt: 500}}
        unless: {caller.roles: {has: manager}}
        then: approve

  cancel_order:
    description: Cancel an order that has not shipped.
    schema: {$ref: schemas/cancel.json}
    roles: [manager]
    retry: idempotent  # cancelling twice leaves the order as cancelling once does
    limits:
      - {id: cancellation-rate, max: 5, every: 1h}
    rules:
      - id: own-customer
        unless: {args.customer_id: {same_as: caller.customer_id}}
        then: deny
        message: You can only cancel this customer's orders.

  send_mail:
    description: Send the customer an email.
    schema: {$ref: schemas/mail.json}
    roles: [support]
    retry: side_effecting
    limits:
      # Counted for each recipient, so that a new session or another agent cannot flood one inbox.
      - {id: mail-per-recipient, max: 3, every: 1h, per: args.to}
    rules:
      # Text planted in an order's notes cannot have the agent mail the order to a stranger.
      - id: customer-only
        unless: {args.to: {same_as: caller.customer_email}}
        then: deny
        message: You can only write to this customer's address.
