from pathlib import Path

import pytest
from click.testing import CliRunner

from callgate.cli import main

POLICY = """\
version: 1
defaults: {roles: [agent], retry: read_only, schema: {type: object}}
tools:
  read: {}
  pay:
    rules:
      - {id: own, unless: {args.account: {same_as: caller.account}}, then: deny, message: Not yours.}
      - {id: tainted, when: {session.marks: {has: web}}, then: deny}
  vetted:
    checks: [{use: fraud, with: {name: strict}}]
  staff:
    rules: [{id: ann, unless: {caller.id: {eq: ann}, caller.tenant: {eq: acme}}, then: deny}]
"""


@pytest.fixture
def root():
    return Path(__file__).parents[2]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files in a new working directory, which starts with `policy.yaml`."""
    monkeypatch.chdir(tmp_path)

    def write(name, text, encoding="utf-8"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text.encode(encoding))

    write("policy.yaml", POLICY)
    return write


@pytest.fixture
def callgate(write):
    return lambda *words, **options: CliRunner().invoke(main, words, catch_exceptions=False, **options)
