"""A LangChain agent on the order desk's policy. The model is scripted, so no API key is needed."""

from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from langsmith import configure

from callgate import Caller, Engine
from callgate_plugins.langchain import CallgateMiddleware

configure(enabled=False)  # no tracing


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def refund_order(order_id: str, customer_id: str, amount: float) -> dict:
    """Refund all or part of an order."""
    return {"refunded": amount}


def refund(call_id, customer_id, amount):
    arguments = {"order_id": "ORD-000123", "customer_id": customer_id, "amount": amount}
    return AIMessage("", tool_calls=[{"name": "refund_order", "args": arguments, "id": call_id}])


model = ScriptedModel(messages=iter([refund("1", "C-9", 40), refund("2", "C-7", 900), "Refunded."]))
engine = Engine.load(Path(__file__).parents[2] / "policies" / "orders", store="memory://")
agent = create_agent(
    model, [refund_order], middleware=[CallgateMiddleware(engine)], checkpointer=InMemorySaver()
)

sam = Caller("sam", ["support"], "acme", {"customer_id": "C-7"})
run = {"config": {"configurable": {"thread_id": "chat-1"}}, "context": {"caller": sam}}

question = agent.invoke({"messages": ["Refund my order."]}, **run)["__interrupt__"][0].value
print("Paused:", question["tool"], question["arguments"], *question["reasons"])
engine.approvals.approve(question["approval_id"], by=Caller("mia", ["manager"], "acme"))

for message in agent.invoke(Command(resume=True), **run)["messages"]:
    if isinstance(message, ToolMessage):
        print(f"{message.status}: {message.content}")
