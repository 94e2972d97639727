"""What any MCP server needs to put its tools behind an engine, whatever it is built on."""

from callgate.plugin import needs_extra

with needs_extra("gateway"):  # the FastMCP plugin has named its own extra before it gets here
    from callgate_plugins.mcp.calls import Data, Dispatch, answer, answer_as_data, keeps_output_schema
    from callgate_plugins.mcp.identity import Claims, named_session

__all__ = ["Claims", "Data", "Dispatch", "answer", "answer_as_data", "keeps_output_schema", "named_session"]
