"""One turn of a Gemini loop. `response` stands for what the model would send."""

import json
from pathlib import Path

from callgate import Caller, Engine
from callgate.formats import gemini

engine = Engine.load(Path(__file__).parents[2] / "policies" / "orders", store="memory://")
caller = Caller("sam", roles=["support"], tenant="acme")
handlers = {"lookup_order": lambda order_id: {"order_id": order_id, "status": "shipped"}}

tools = gemini.tools(engine, caller)  # for client.models.generate_content(config={"tools": tools}, ...)
order = {"order_id": "ORD-123456"}
calls = [
    {"functionCall": {"name": "lookup_order", "args": order}},
    {"functionCall": {"name": "cancel_order", "args": order}},
]
response = {"candidates": [{"content": {"role": "model", "parts": calls}}]}

replies = gemini.answer(engine, response, caller, session="chat-1", handlers=handlers)
print(json.dumps(replies, indent=2))
assert [result.code for result in replies.results] == ["ok", "forbidden"]
