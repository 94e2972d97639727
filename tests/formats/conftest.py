from functools import cache

import pytest

from formats.providers import PROVIDERS, stand_in


@pytest.fixture
def store_kind():
    return "memory"


@pytest.fixture(scope="package")
def connect():
    with stand_in() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield cache(lambda name: PROVIDERS[name](server))


@pytest.fixture(params=PROVIDERS)
def provider(request, connect):
    return connect(request.param)


@pytest.fixture
def engine(load, tmp_path):
    policy = """
    tools:
      echo:
        description: Says it back.
        schema: {type: object, properties: {text: {type: string}, times: {type: integer}}}
      anything: {}
      erase: {roles: [manager]}
      pay: {retry: side_effecting, rules: [{id: always, when: {args.sum: {gt: 5}}, then: approve}]}
    """
    return load(policy, audit=tmp_path / "audit.jsonl")
