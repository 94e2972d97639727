"""Lists approvals or side effects, oldest first, in pages that are too small to hold the store up."""

from collections.abc import Callable, Iterator
from itertools import batched
from typing import Any, Final

from msgspec import Struct

from callgate.admission import approvals, effect_records
from callgate.admission.tenant_index import INDEXED, build_entry, get_index_group, get_sort_key
from callgate.runtime.driver import Driver
from callgate.state.plan import READ, UNLIMITED, Record, Reply, list_page, put, step

# Not None, which is the tenant of callers who have none: passing `caller.tenant` must never widen a list.
EVERY_TENANT: Final[Any] = sentinel("EVERY_TENANT")

_RECORD_PAGE_SIZE = 8  # each may hold a mebibyte of arguments
_INDEX_PAGE_SIZE = 500
_MIGRATION = ("migrations", "tenant-index")


class Collection(Struct, frozen=True):
    group: str
    get_tenant: Callable[[dict[str, Any]], str | None]
    is_listed: Callable[[dict[str, Any]], bool]


PENDING_APPROVALS = Collection(
    approvals.GROUP,
    lambda value: value["caller"]["tenant"],
    lambda value: value["state"] == approvals.PENDING,
)
UNSETTLED_EFFECTS = Collection(effect_records.GROUP, lambda value: value["tenant"], lambda _: True)


def index_old_records(driver: Driver) -> None:
    """Add the records that release 0.1 wrote to the tenants' indexes, once for each store."""
    if not driver.apply([step(READ, *_MIGRATION)]).records:
        for collection in (PENDING_APPROVALS, UNSETTLED_EFFECTS):
            _scan_collection(driver, collection)
        driver.apply([put(*_MIGRATION, UNLIMITED, "done", None)])


def iter_pages(driver: Driver, collection: Collection, tenant: object) -> Iterator[list[Record]]:
    """Yield the records of `tenant`, or of every tenant for `EVERY_TENANT`."""
    if tenant is EVERY_TENANT:
        sort_keys = _scan_collection(driver, collection)
    else:
        index_old_records(driver)
        index_group = get_index_group(collection.group, None if tenant is None else str(tenant))
        pages = _scan_group(driver, index_group, _INDEX_PAGE_SIZE)
        sort_keys = {name: entry.value for page in pages for (_, name), entry in page.records.items()}
    for names in batched(sorted(sort_keys, key=sort_keys.__getitem__), _RECORD_PAGE_SIZE, strict=False):
        records = driver.apply([step(READ, collection.group, name) for name in names]).records
        page = filter(None, (records.get((collection.group, name)) for name in names))
        yield [record for record in page if collection.is_listed(record.value)]


def _scan_group(driver: Driver, group: str, page_size: int) -> Iterator[Reply]:
    cursor = ""
    while True:
        page = driver.apply([list_page(group, cursor, page_size)])
        yield page
        if not (cursor := page.cursor):
            return


def _scan_collection(driver: Driver, collection: Collection) -> dict[str, list[Any]]:
    """Return every tenant's sort keys by record name, and index the records that were written without."""
    sort_keys = {}
    for page in _scan_group(driver, collection.group, _RECORD_PAGE_SIZE):
        entries = []
        for address, record in page.records.items():
            if collection.is_listed(value := record.value):
                sort_keys[address[1]] = get_sort_key(value)
                if INDEXED not in value:
                    ttl = record.expires - page.now
                    entries.append(build_entry(address, collection.get_tenant(value), value, ttl))
        if entries:
            driver.apply(entries)
    return sort_keys
