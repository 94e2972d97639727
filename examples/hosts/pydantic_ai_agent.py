"""The order desk as a Pydantic AI agent. A scripted model stands in for a real one."""

from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from callgate import Caller, Engine
from callgate_plugins.pydantic_ai import Callgate

ORDER = {"order_id": "ORD-000001", "customer_id": "C-7"}
script = [
    ToolCallPart("cancel_order", ORDER),  # only managers may
    ToolCallPart("refund_order", ORDER | {"customer_id": "C-8", "amount": 40}),  # another customer
    ToolCallPart("refund_order", ORDER | {"amount": 900}),  # needs a manager's approval
    TextPart("Your refund is on its way."),
]


def model(messages, info):
    for part in messages[-1].parts:
        if isinstance(part, ToolReturnPart):
            print(f"{part.tool_name}: {part.content}")
    return ModelResponse([script.pop(0)])


def refund_order(order_id: str, customer_id: str, amount: float) -> dict:
    return {"refunded": amount}


def cancel_order(order_id: str, customer_id: str) -> str:
    return "cancelled"


engine = Engine.load(Path(__file__).parents[2] / "policies" / "orders", store="memory://")
agent = Agent(
    FunctionModel(model),
    tools=[refund_order, cancel_order],
    output_type=[str, DeferredToolRequests],
    capabilities=[Callgate(engine)],
)
sam = Caller("sam", ["support"], "acme", {"customer_id": "C-7"})

paused = agent.run_sync("Please refund my order.", deps=sam)
for held in paused.output.metadata.values():
    print("a manager approves:", held["callgate"]["arguments"])
    engine.approvals.approve(held["callgate"]["approval_id"], by=Caller("mia", ["manager"], "acme"))

answers = paused.output.build_results(approve_all=True, metadata=paused.output.metadata)
print(agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=answers, deps=sam).output)
