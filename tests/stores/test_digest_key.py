import json

import pytest

from support import play


@pytest.mark.parametrize("store_kind", ["sqlite", "redis"])
def test_workers_share_an_audit_digest_key_if_they_share_a_store(load, tmp_path, store_url, new_store_url):
    def digest(url, log):
        engine = load("tools: {read: {}}", store=url, audit=log)
        play(engine, "read", {"n": 1})
        engine.close()
        return json.loads(log.read_text().splitlines()[0])["args_digest"]

    first, second, stranger = (
        digest(url, tmp_path / f"{n}.jsonl") for n, url in enumerate([store_url, store_url, new_store_url()])
    )
    assert first == second != stranger
