"""callgate for LangChain agents and LangGraph's `ToolNode`."""

from callgate.plugin import needs_extra

with needs_extra("langchain"):
    from callgate_plugins.langchain.middleware import CallgateMiddleware
    from callgate_plugins.langchain.unparsed import with_unparsed_calls

__all__ = ["CallgateMiddleware", "with_unparsed_calls"]
