"""An OpenAI Agents SDK agent behind the order desk's policy. The model is scripted, so it needs no key."""

import asyncio
from pathlib import Path

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from callgate import Caller, Engine
from callgate_plugins.openai_agents import Gate

POLICY = Path(__file__).parents[2] / "policies" / "orders" / "orders.yaml"
SAM = Caller("sam", ["support"], "acme", {"customer_id": "C-7"})
MIA = Caller("mia", ["manager"], "acme")
ORDER = {"order_id": "ORD-000001", "customer_id": "C-7"}


@function_tool
def refund_order(order_id: str, customer_id: str, amount: float) -> dict:
    return {"refunded": amount}


@function_tool
def cancel_order(order_id: str, customer_id: str) -> str:
    return "cancelled"


async def main() -> None:
    set_tracing_disabled(True)
    model = ScriptedModel(
        [
            [function_call("cancel_order", ORDER, call_id="1")],  # only managers may
            [function_call("refund_order", ORDER | {"amount": 900}, call_id="2")],  # needs a manager's yes
            [assistant_message("Your refund is on its way.")],
        ]
    )
    engine = Engine.load(POLICY, store="memory://")
    gate = Gate(engine)
    agent = gate.protect(Agent("desk", model=model, tools=[refund_order, cancel_order]))
    result = await Runner.run(agent, "Cancel my order.", context=SAM)

    state = result.to_state()
    for interruption in result.interruptions:
        approval = await gate.approval(interruption, SAM)
        print("Mia approves:", approval.call.name, approval.call.arguments)
        engine.approvals.approve(approval.id, by=MIA)
        state.approve(interruption)
    result = await Runner.run(agent, state)

    for item in result.new_items:
        if item.type == "tool_call_output_item":
            print("The model is told:", item.output)
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main())
