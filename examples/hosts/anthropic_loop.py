"""One turn of an Anthropic Messages loop. `response` stands for what the model would send."""

import json
from pathlib import Path

from callgate import Caller, Engine
from callgate.formats import anthropic

engine = Engine.load(Path(__file__).parents[2] / "policies" / "orders", store="memory://")
caller = Caller("sam", roles=["support"], tenant="acme")
handlers = {"lookup_order": lambda order_id: {"order_id": order_id, "status": "shipped"}}

tools = anthropic.tools(engine, caller)  # for client.messages.create(tools=tools, ...)
order = {"order_id": "ORD-123456"}
calls = [
    {"type": "tool_use", "id": "a", "name": "lookup_order", "input": order},
    {"type": "tool_use", "id": "b", "name": "cancel_order", "input": order},
]
response = {"role": "assistant", "content": calls}

replies = anthropic.answer(engine, response, caller, session="chat-1", handlers=handlers)
print(json.dumps(replies, indent=2))
assert [result.code for result in replies.results] == ["ok", "forbidden"]
