"""callgate for the OpenAI Agents SDK."""

from callgate.plugin import needs_extra

with needs_extra("openai-agents"):
    import agents  # noqa: F401

from callgate_plugins.openai_agents.gate import Gate

__all__ = ["Gate"]
