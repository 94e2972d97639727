version: 1
tools:
  refund_order:
    schema:
      type: object
      properties:
        order_id: {type: string, pattern: "^ORD-[0-9]{6}$"}
        amount: {type: number, exclusiveMinimum: 0}
      required: [order_id, amount]
    roles: [support]
    retry: side_effecting
    idempotency: {key: [args.order_id]}
    limits:
      - {max: 500, sum: args.amount, every: 24h, per: tenant}
