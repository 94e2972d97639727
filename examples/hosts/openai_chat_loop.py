"""One turn of an OpenAI Chat Completions loop. `response` stands for what the model would send."""

import json
from pathlib import Path

from callgate import Caller, Engine
from callgate.formats import openai_chat

engine = Engine.load(Path(__file__).parents[2] / "policies" / "orders", store="memory://")
caller = Caller("sam", roles=["support"], tenant="acme")
handlers = {"lookup_order": lambda order_id: {"order_id": order_id, "status": "shipped"}}

tools = openai_chat.tools(engine, caller, strict=True)  # for chat.completions.create(tools=tools, ...)
order = '{"order_id": "ORD-123456"}'
calls = [
    {"id": "a", "type": "function", "function": {"name": "lookup_order", "arguments": order}},
    {"id": "b", "type": "function", "function": {"name": "cancel_order", "arguments": order}},
]
response = {"choices": [{"message": {"role": "assistant", "tool_calls": calls}}]}

replies = openai_chat.answer(engine, response, caller, session="chat-1", handlers=handlers)
print(json.dumps(replies, indent=2))
assert [result.code for result in replies.results] == ["ok", "forbidden"]
