"""Which session a call over HTTP belongs to when its client names none."""

from callgate import Engine
from callgate.plugin import CALLER_SESSION, find_session_reader
from callgate_plugins.gateway.config.settings import Settings
from callgate_plugins.gateway.errors import BackendError


def get_default_session(settings: Settings) -> str | None:
    return CALLER_SESSION if settings.sessions == "caller" else None


def require_sessions(settings: Settings, engine: Engine) -> None:
    """Raises BackendError if the policy needs session ids, and an HTTP gateway's file lacks `sessions`."""
    if settings.stdio or settings.sessions or not (reader := find_session_reader(engine.policy)):
        return
    tool, path = reader
    raise BackendError(
        f"the tool {tool!r} reads {path}, so the gateway file must state `sessions`. Add `sessions: named` "
        "if clients send a session id for each conversation, or `sessions: caller` if all of a caller's "
        "conversations may share session.called and remembered values; then start the gateway again"
    )
