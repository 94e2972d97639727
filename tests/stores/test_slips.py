"""A slip in a URL or on the command line must not pass for something else."""

import pytest
import redis
from click.testing import CliRunner

from callgate.cli import main
from servers import RedisServer
from support import code, play

POLICY = """
    tools:
      wire: {approvers: [manager], rules: [{id: ask, then: approve}]}
      pay: {retry: side_effecting}
"""


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path / 'state.db'}"


def refusal(url, *words):
    result = CliRunner().invoke(main, [*words, "--store", url])
    assert result.exit_code == 2
    return result.output


@pytest.mark.parametrize("padding", [" ", "\n", "\r\n"])
def test_space_around_a_url_names_the_same_store(load, url, padding):
    assert code(load(POLICY, store=url), "pay") == "ok"
    assert code(load(POLICY, store=padding + url + padding), "pay") == "duplicate_call"


def test_an_empty_file_is_not_an_empty_store(url, tmp_path):
    (tmp_path / "state.db").touch()
    assert "no store" in refusal(url, "effects", "list")
    assert (tmp_path / "state.db").read_bytes() == b""


def test_a_wrong_namespace_or_database_is_not_an_empty_store(load, caplog):
    with RedisServer() as server, redis.Redis.from_url(server.url) as admin:
        load(POLICY, store=f"{server.url}?namespace=shop").close()
        for wrong in ("", "?namespace=shpo", "?namespace=shop&db=1"):
            assert "no store" in refusal(server.url + wrong, "effects", "list")
        assert admin.keys("*:format") == [b"{shop}:format"]
        assert list(admin.info("keyspace")) == ["db0"]
        server.kill()
        assert "Redis failed" in refusal(server.url, "effects", "list")
    assert not caplog.records


def test_opposite_findings_resolve_nothing(load, url):
    engine = load(POLICY, store=url, clock=None)
    play(engine, "pay", raises=TimeoutError())
    (effect,) = engine.effects.unknown()
    assert "either" in refusal(url, "effects", "resolve", effect.id, "--happened", "--did-not-happen")
    assert code(engine, "pay") == "outcome_unknown"


def test_an_empty_name_is_neither_an_approver_nor_every_tenant(load, url):
    engine = load(POLICY, store=url, clock=None)
    asked = play(engine, "wire").approval_id
    nobody = ["--by", "", "--role", "manager", "--tenant", "acme"]
    assert "empty" in refusal(url, "approvals", "approve", asked, *nobody)
    assert "empty" in refusal(url, "approvals", "list", "--tenant", "")
    assert code(engine, "wire") == "approval_required"
