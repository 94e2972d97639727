"""The small policy, with its tests, that stands in where there is no source."""

from collections.abc import Sequence
from string import Template

from callgate.review.drafting.files import POLICY_FILE
from callgate.review.drafting.policy import declared_roles
from callgate.review.drafting.spelling import flow

_POLICY = """\
# An example policy: put your own tools in place of these. What it does not list does not run.
version: 1
$declared
tools:
  lookup_order:
    description: Fetch one order.
    roles: $roles  # who may call it: [] is no one, ["*"] is anyone
    retry: read_only  # safe to try again
    repeat: 3  # a fourth identical call in a session is a loop
    schema:  # an object that lists properties may hold no other keys
      type: object
      properties:
        order_id: {type: string, pattern: "^ORD-[0-9]{6}$$"}
      required: [order_id]

  refund_order:
    description: Refund an order, in whole or in part.
    roles: $roles
    retry: side_effecting  # never tried again, even after a timeout
    idempotency: {key: [args.order_id]}  # one refund for each order
    schema:
      type: object
      properties:
        order_id: {type: string, pattern: "^ORD-[0-9]{6}$$"}
        amount: {type: number, exclusiveMinimum: 0}
      required: [order_id, amount]
    limits:
      - {id: daily-refunds, max: 2000, sum: args.amount, every: 24h}  # for each caller
    rules:
      - id: large-refund
        when: {args.amount: {gt: 500}}
        then: approve  # a person must confirm it
"""

_TESTS = """\
# Each test starts with empty state and a stopped clock. Calls come from the first caller.
policy: policy.yaml
callers:
  sam: {roles: $roles}
tests:
  - name: a lookup needs a valid id, and cannot loop
    steps:
      - {call: lookup_order, args: {order_id: latest}, expect: invalid_arguments}
      - {call: lookup_order, args: {order_id: ORD-000001}, times: 3, expect: ok}
      - {call: lookup_order, args: {order_id: ORD-000001}, expect: repeat_limit}

  - name: an order is refunded once
    steps:
      - {call: refund_order, args: {order_id: ORD-000001, amount: 20}, returns: done, expect: ok}
      - {call: refund_order, args: {order_id: ORD-000001, amount: 20}, expect: replayed}

  - name: a large refund needs approval, and a huge one is refused
    steps:
      - {call: refund_order, args: {order_id: ORD-000001, amount: 900}, expect: approval_required}
      - {call: refund_order, args: {order_id: ORD-000002, amount: 2001}, expect: budget_exhausted}
"""


def example_files(roles: Sequence[str] = ()) -> dict[str, str]:
    roles = list(dict.fromkeys(roles)) or ["support"]
    values = {"declared": declared_roles(roles), "roles": flow(roles)}
    texts = {"policy.test.yaml": _TESTS, POLICY_FILE: _POLICY}
    return {name: Template(text).substitute(values) for name, text in texts.items()}
