"""One turn of an OpenAI Responses loop. `response` stands for what the model would send."""

import json
from pathlib import Path

from callgate import Caller, Engine
from callgate.formats import openai_responses

engine = Engine.load(Path(__file__).parents[2] / "policies" / "orders", store="memory://")
caller = Caller("sam", roles=["support"], tenant="acme")
handlers = {"lookup_order": lambda order_id: {"order_id": order_id, "status": "shipped"}}

tools = openai_responses.tools(engine, caller, strict=True)  # for client.responses.create(tools=tools, ...)
order = '{"order_id": "ORD-123456"}'
calls = [
    {"type": "function_call", "call_id": "a", "name": "lookup_order", "arguments": order},
    {"type": "function_call", "call_id": "b", "name": "cancel_order", "arguments": order},
]
response = {"output": calls}

replies = openai_responses.answer(engine, response, caller, session="chat-1", handlers=handlers)
print(json.dumps(replies, indent=2))
assert [result.code for result in replies.results] == ["ok", "forbidden"]
