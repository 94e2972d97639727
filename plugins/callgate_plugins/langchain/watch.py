"""What a tool really did. LangChain turns exceptions into messages and results into text, hiding both."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import wraps
from typing import Any

from langchain_core.tools import BaseTool, ToolException
from langgraph.errors import GraphBubbleUp, ParentCommand, is_invalid_resume

from callgate import ToolError
from callgate.plugin import Paused
from callgate_plugins.common.retyping import check_converted
from callgate_plugins.langchain.replies import find_reply

_CHANGED = "It did not run: its arguments were changed after they were checked."
_REJECTED = "It did not run: the tool does not accept these arguments."


class Watch:
    """One attempt. `tool` is a copy of the real one, which runs at most once and only as judged."""

    output: Any = None  # what the framework made of the attempt
    on_thread = False  # a sync body has started, which cancelling will not stop
    _started = False
    _error: Exception | None = None
    _returned: Any = None
    _made: Any = None  # the content that LangChain made of `_returned`

    def __init__(self, tool: BaseTool, arguments: dict[str, Any]) -> None:
        self._real, self._judged = tool, deepcopy(arguments)
        self.tool = tool.model_copy(update={"handle_validation_error": False})
        tool_type = type(self.tool)

        def invoke(input: Any, *args: Any, **kwargs: Any) -> Any:
            with self._invoking(input["args"]):
                return self._note(tool_type.invoke(self.tool, input, *args, **kwargs))

        async def ainvoke(input: Any, *args: Any, **kwargs: Any) -> Any:
            with self._invoking(input["args"]):
                return self._note(await tool_type.ainvoke(self.tool, input, *args, **kwargs))

        @wraps(tool._run)  # LangChain reads the signature
        def run(*args: Any, **kwargs: Any) -> Any:
            self._check_types(args, kwargs)
            self._started = self.on_thread = True
            self._returned = tool._run(*args, **kwargs)
            return self._returned

        @wraps(tool._arun)
        async def arun(*args: Any, **kwargs: Any) -> Any:
            self._check_types(args, kwargs)
            self._started = True
            self._returned = await tool._arun(*args, **kwargs)
            return self._returned

        vars(self.tool).update(invoke=invoke, ainvoke=ainvoke, _run=run)
        if tool_type._arun is not BaseTool._arun:  # which only calls `_run`
            vars(self.tool).update(_arun=arun)

    def _check_types(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        check_converted(self._judged, dict(zip(self._judged, args, strict=False)) | kwargs)

    @contextmanager
    def _invoking(self, given: dict[str, Any]) -> Iterator[None]:
        if self._started:  # retries are the policy's to allow
            raise self._error or RuntimeError("another middleware tried to run this call a second time")
        added = given.keys() - self._judged.keys()  # injected parameters are not among a tool's `args`
        try:
            if not self._judged.items() <= given.items() or (added and added & self._real.args.keys()):
                raise ToolError(_CHANGED)
            yield
        except Exception as error:
            self._error = error
            raise

    def _note(self, output: Any) -> Any:
        if self._started and not hasattr(self._returned, "tool_call_id"):
            self._made = getattr(output, "content", None)
        return output

    @contextmanager
    def settling(self) -> Iterator[None]:
        """Raises what the engine should hear, whatever the layers between made of the tool's exception."""
        try:
            yield
        except Exception as error:
            self._error = self._error or error
        match failure := self._error:
            case None:
                return
            case ParentCommand():
                self.output = failure
            case _ if isinstance(failure, GraphBubbleUp) or is_invalid_resume(failure):
                raise Paused from failure
            case ToolException():
                raise ToolError(str(failure)) from failure
            case ValueError() if not self._started and hasattr(failure, "errors"):  # either Pydantic's
                raise ToolError(_REJECTED) from failure
            case _:
                raise failure

    def value(self, call_id: str | None) -> Any:
        """The result as data, for redaction, `remember` and replays."""
        reply = find_reply(self.output, call_id)
        if reply is None:
            return None
        if reply.status == "error":
            if self._started:  # the tool's own words, or its `handle_tool_error`'s
                raise ToolError(str(reply.text))
            raise RuntimeError("another middleware answered with an error, so what ran is unknown")
        if reply.content != self._made:
            return reply.content
        return self._returned[0] if self._real.response_format == "content_and_artifact" else self._returned
