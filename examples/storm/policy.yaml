# Every agent has the same role: the policy does not know which of them misbehave.
version: 1
defaults:
  roles: [support]
  timeout: 1s

tools:
  lookup_order:
    schema: &order
      type: object
      properties:
        order_id: {type: integer, minimum: 0}
      required: [order_id]
    retry: read_only
    repeat: 5

  search_orders:
    schema:
      type: object
      properties:
        text: {type: string, maxLength: 100}
        scope: {enum: [recent, all, related]}
      required: [text, scope]
    retry: read_only
    concurrency: {max: 2, per: caller, wait: 250ms}
    breaker: {failures: 2, per: caller}

  refund_order:
    schema: *order
    retry: side_effecting
    idempotency: {key: [args.order_id]}
