"""callgate for Pydantic AI: `Agent(..., capabilities=[Callgate(engine)])`."""

from callgate.plugin import needs_extra

with needs_extra("pydantic-ai"):
    from callgate_plugins.pydantic_ai.capability import Callgate

__all__ = ["Callgate"]
