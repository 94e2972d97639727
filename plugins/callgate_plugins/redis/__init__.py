"""The store for several machines, on Redis or Valkey."""

from callgate.plugin import needs_extra

with needs_extra("redis"):
    from callgate_plugins.redis.store import RedisStore

__all__ = ["RedisStore"]
