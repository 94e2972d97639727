"""callgate for FastMCP: `server.add_middleware(CallgateMiddleware(engine))`."""

from callgate.plugin import needs_extra

with needs_extra("fastmcp"):
    from callgate_plugins.fastmcp.middleware import CallgateMiddleware, client_session
    from callgate_plugins.mcp import Claims

__all__ = ["CallgateMiddleware", "Claims", "client_session"]
