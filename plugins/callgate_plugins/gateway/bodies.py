"""HTTP bodies, which need not declare their size, or may lie about it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing


async def read_at_most(limit: int, chunks: AsyncGenerator[bytes]) -> bytes | None:
    """None as soon as the body passes the limit."""
    body = bytearray()
    async with aclosing(chunks):
        async for chunk in chunks:
            body += chunk
            if len(body) > limit:
                return None
    return bytes(body)
