from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from callgate import Engine
from servers import RedisServer
from support import Clock, write_policy

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_store_numbers = count()


@pytest.fixture(scope="session")
def public_data():
    """Third-party data sets, which are kept beside the checkout and never in it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@pytest.fixture(autouse=True)
def _no_ambient_settings(monkeypatch):
    monkeypatch.delenv("CALLGATE_STORE", raising=False)
    monkeypatch.delenv("CALLGATE_AUDIT_KEY", raising=False)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture(params=["memory", "sqlite", "redis"])
def store_kind(request):
    return request.param


@pytest.fixture
def new_store_url(request, store_kind, tmp_path):
    """A function that names another empty store each time."""
    if store_kind == "redis":
        server = request.getfixturevalue("redis_server")
        return lambda: f"{server.url}?namespace=test{next(_store_numbers)}"
    if store_kind == "sqlite":
        return lambda: f"sqlite:///{tmp_path / f'state{next(_store_numbers)}.db'}"
    return lambda: "memory://"


@pytest.fixture
def store_url(new_store_url):
    return new_store_url()


@pytest.fixture
def load(tmp_path, clock, store_url):
    """Loads a policy from its body; the file is `policy.yaml` in `tmp_path`."""
    engines = []

    def load(body, **options):
        options = {"store": store_url, "clock": clock} | options
        engines.append(Engine.load(write_policy(tmp_path / "policy.yaml", body), **options))
        return engines[-1]

    yield load
    for engine in engines:
        engine.close()
