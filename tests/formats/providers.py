"""Each provider's real SDK client, talking to a stand-in on loopback."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from callgate import formats
from callgate.formats import anthropic, bedrock, gemini, openai_chat, openai_responses

MISSING = object()


class _Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(self.server.response).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def stand_in():
    with HTTPServer(("127.0.0.1", 0), _Echo) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def _id(key, value):
    return {} if value is MISSING else {key: value}


class Provider:
    """`wire` builds a response from (id, name, arguments); `pairs` reads (id, text) from sent replies."""

    history = "messages"

    def __init__(self, server):
        self.server = server
        self.client = self.connect(f"http://127.0.0.1:{server.server_port}")

    def receive(self, wire):
        """The response as the SDK hands it over."""
        self.server.response = wire
        return self.create([self.hello], {})

    def send(self, messages=(), tools=None):
        """The body that the SDK really sends."""
        self.server.response = self.wire([])
        self.create([self.hello, *messages], {"tools": tools} if tools else {})
        return self.server.received

    def sent(self, replies):
        assert isinstance(replies, formats.Replies)
        return self.send(replies)[self.history][1:]

    @property
    def hello(self):
        return {"role": "user", "content": "Hello"}


class Responses(Provider):
    format, history = openai_responses, "input"

    def connect(self, url):
        from openai import OpenAI

        return OpenAI(api_key="dummy", base_url=url, max_retries=0)

    def create(self, messages, tools):
        return self.client.responses.create(model="m", input=messages, **tools)

    def wire(self, calls, cut=False):
        output = [
            {"type": "function_call", "id": "item", "name": name, "arguments": json.dumps(arguments)}
            | _id("call_id", id)
            | {"status": "incomplete" if cut and place == len(calls) else "completed"}
            for place, (id, name, arguments) in enumerate(calls, 1)
        ]
        return {"object": "response", "status": "incomplete" if cut else "completed", "output": output}

    def pairs(self, sent):
        assert all(item["type"] == "function_call_output" for item in sent)
        return [(item["call_id"], item["output"]) for item in sent]

    def declared(self, body):
        return {tool["name"]: tool["parameters"] for tool in body["tools"]}


class Chat(Responses):
    format, history = openai_chat, "messages"

    def create(self, messages, tools):
        return self.client.chat.completions.create(model="m", messages=messages, **tools)

    def wire(self, calls, cut=False):
        listed = [
            {"type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            | _id("id", id)
            for id, name, arguments in calls
        ]
        message = {"role": "assistant", "content": None, "tool_calls": listed}
        return {"choices": [{"index": 0, "message": message, "finish_reason": "length" if cut else "stop"}]}

    def pairs(self, sent):
        assert all(message["role"] == "tool" for message in sent)
        return [(message["tool_call_id"], message["content"]) for message in sent]

    def declared(self, body):
        return {tool["function"]["name"]: tool["function"]["parameters"] for tool in body["tools"]}


class Anthropic(Provider):
    format = anthropic

    def connect(self, url):
        from anthropic import Anthropic

        return Anthropic(api_key="dummy", base_url=url, max_retries=0)

    def create(self, messages, tools):
        return self.client.messages.create(model="m", max_tokens=9, messages=messages, **tools)

    def wire(self, calls, cut=False):
        blocks = [
            {"type": "tool_use", "name": name, "input": given} | _id("id", id) for id, name, given in calls
        ]
        content = [{"type": "text", "text": "On it."}, *blocks]
        return {"role": "assistant", "content": content, "stop_reason": "max_tokens" if cut else "tool_use"}

    def pairs(self, sent):
        (message,) = sent
        assert message["role"] == "user"
        return [(block["tool_use_id"], block["content"]) for block in message["content"]]

    def failures(self, sent):
        return [block["is_error"] for block in sent[0]["content"]]

    def declared(self, body):
        return {tool["name"]: tool["input_schema"] for tool in body["tools"]}


class Gemini(Provider):
    format, history = gemini, "contents"

    def connect(self, url):
        from google.genai import Client

        return Client(api_key="dummy", vertexai=False, http_options={"base_url": url})

    @property
    def hello(self):
        return {"role": "user", "parts": [{"text": "Hello"}]}

    def create(self, messages, tools):
        return self.client.models.generate_content(model="m", contents=messages, config=tools)

    def wire(self, calls, cut=False):
        parts = [{"functionCall": {"name": name, "args": given} | _id("id", id)} for id, name, given in calls]
        content = {"role": "model", "parts": [{"text": "On it."}, *parts]}
        return {"candidates": [{"content": content, "finishReason": "MAX_TOKENS" if cut else "STOP"}]}

    def pairs(self, sent):
        (message,) = sent
        replies = [part["functionResponse"] for part in message["parts"]]
        values = [(reply.get("id", ""), *reply["response"].values()) for reply in replies]
        return [(id, value if isinstance(value, str) else json.dumps(value)) for id, value in values]

    def failures(self, sent):
        return ["error" in part["functionResponse"]["response"] for part in sent[0]["parts"]]

    def declared(self, body):
        (tool,) = body["tools"]
        return {
            each["name"]: each.get("parametersJsonSchema") or each["parameters_json_schema"]
            for each in tool["functionDeclarations"]
        }


class Bedrock(Provider):
    format = bedrock

    def connect(self, url):
        from boto3 import Session
        from botocore.config import Config

        session = Session(aws_access_key_id="dummy", aws_secret_access_key="dummy", region_name="us-east-1")
        config = Config(defaults_mode="standard", proxies={}, retries={"total_max_attempts": 1})
        return session.client("bedrock-runtime", endpoint_url=url, config=config)

    @property
    def hello(self):
        return {"role": "user", "content": [{"text": "Hello"}]}

    def create(self, messages, tools):
        return self.client.converse(
            modelId="m", messages=messages, **({"toolConfig": tools} if tools else {})
        )

    def wire(self, calls, cut=False):
        blocks = [
            {"toolUse": {"name": name, "input": given} | _id("toolUseId", id)} for id, name, given in calls
        ]
        message = {"role": "assistant", "content": [{"text": "On it."}, *blocks]}
        return {"output": {"message": message}, "stopReason": "max_tokens" if cut else "tool_use"}

    def pairs(self, sent):
        (message,) = sent
        results = [block["toolResult"] for block in message["content"]]
        return [(result["toolUseId"], result["content"][0]["text"]) for result in results]

    def failures(self, sent):
        return [block["toolResult"].get("status") == "error" for block in sent[0]["content"]]

    def declared(self, body):
        specs = [tool["toolSpec"] for tool in body["toolConfig"]["tools"]]
        return {spec["name"]: spec["inputSchema"]["json"] for spec in specs}


PROVIDERS = {kind.__name__.lower(): kind for kind in (Responses, Chat, Anthropic, Gemini, Bedrock)}
