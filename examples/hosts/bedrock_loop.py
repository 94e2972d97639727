"""One turn of a Bedrock Converse loop. `response` stands for what the model would send."""

import json
from pathlib import Path

from callgate import Caller, Engine
from callgate.formats import bedrock

engine = Engine.load(Path(__file__).parents[2] / "policies" / "orders", store="memory://")
caller = Caller("sam", roles=["support"], tenant="acme")
handlers = {"lookup_order": lambda order_id: {"order_id": order_id, "status": "shipped"}}

tools = bedrock.tools(engine, caller)  # for client.converse(toolConfig={"tools": tools}, ...)
order = {"order_id": "ORD-123456"}
calls = [
    {"toolUse": {"toolUseId": "a", "name": "lookup_order", "input": order}},
    {"toolUse": {"toolUseId": "b", "name": "cancel_order", "input": order}},
]
response = {"output": {"message": {"role": "assistant", "content": calls}}}

replies = bedrock.answer(engine, response, caller, session="chat-1", handlers=handlers)
print(json.dumps(replies, indent=2))
assert [result.code for result in replies.results] == ["ok", "forbidden"]
