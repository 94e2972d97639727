"""From a store's URL to the store."""

from unicodedata import category
lazy from importlib.metadata import entry_points

from callgate.errors import StoreError
from callgate.state.memory import MemoryStore
from callgate.state.plan import Clock, Store
lazy from callgate.state.sqlite import SQLiteStore

ENTRY_POINTS = "callgate.stores"


def open_store(url: str, clock: Clock | None = None, create: bool = True) -> Store:
    """Without `create`, a store that is out of reach, or that no engine has used, is an error."""
    url = url.strip()  # or the line end of an environment file would name another store
    if any(category(character) in ("Cc", "Cf") for character in url):
        raise StoreError("a store's URL must not hold control or invisible characters")
    scheme, separator, rest = url.partition("://")
    if separator and scheme == "memory" and not rest:
        return MemoryStore(clock)
    if separator and scheme == "sqlite":
        return SQLiteStore(url, clock, create)

    for entry in entry_points(group=ENTRY_POINTS, name=scheme) if separator else ():
        try:
            store: Store = entry.load()(url, clock, create)
        except ImportError as error:
            raise StoreError(str(error)) from error
        return store
    # The URL may hold a password, so it is not repeated.
    raise StoreError("a store's URL is memory://, sqlite:///PATH, redis://HOST, rediss://HOST or unix://PATH")
