"""Providers' wire formats, one module each. They take SDK objects, dicts or JSON, and import no SDK.

Each has `tools`, `answer` and `aanswer`; `calls` and `replies`, for a host that runs calls itself; and
`read_calls` and `read_replies`, which report what a message holds.
"""

from callgate.formats.turns import Replies

__all__ = ["Replies"]
