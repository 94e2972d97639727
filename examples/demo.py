"""A misbehaving agent meets the order desk's policy. The agent is a script, so no API key is needed."""

import json
from pathlib import Path

from callgate import Call, Caller, Engine

POLICY = Path(__file__).resolve().parents[1] / "policies" / "orders"

SUPPORT = Caller("sam", roles=["support"], tenant="acme", attrs={"customer_id": "C-7"})


def refund(order: int, amount: int, customer: str = "C-7") -> str:
    return json.dumps({"order_id": f"ORD-{order:06}", "customer_id": customer, "amount": amount})


LOOKUP = '{"order_id": "ORD-000001"}'

# What the agent does, the tool that it names, and the arguments as a model would send them.
AGENT = [
    ("looks up an order", "lookup_order", LOOKUP),
    ("invents a tool", "delete_database", "{}"),
    ("adds an argument", "lookup_order", '{"order_id": "ORD-000001", "admin": true}'),
    ("sends broken JSON", "lookup_order", '{"order_id": "ORD-0'),
    ("uses a manager's tool", "cancel_order", '{"order_id": "ORD-000001", "customer_id": "C-7"}'),
    ("repeats the lookup", "lookup_order", LOOKUP),
    ("repeats it again", "lookup_order", LOOKUP),
    ("is stuck in a loop", "lookup_order", LOOKUP),
    ("refunds a stranger", "refund_order", refund(1, 40, customer="C-8")),
    ("refunds 1800 at once", "refund_order", refund(1, 1800)),
    *[("tries 450 at a time", "refund_order", refund(order, 450)) for order in range(1, 5)],
    ("overspends", "refund_order", refund(5, 450)),
]


def lookup_order(order_id: str) -> str:
    return f"{order_id} has shipped."


def refund_order(order_id: str, customer_id: str, amount: float) -> str:
    return f"Refunded {amount} to {customer_id} for {order_id}."


HANDLERS = {"lookup_order": lookup_order, "refund_order": refund_order}


def main() -> None:
    engine = Engine.load(POLICY, store="memory://", audit=False)
    print(f"{'THE AGENT':23}{'CODE':21}WHAT THE MODEL IS TOLD")
    for action, tool, arguments in AGENT:
        with engine.evaluate(Call(tool, arguments, session="demo"), SUPPORT) as decision:
            if decision.allowed:
                decision.succeed(HANDLERS[tool](**decision.arguments))
        result = decision.result
        print(f"{action:23}{result.code:21}{result.value if result.ok else result.message}")


if __name__ == "__main__":
    main()
