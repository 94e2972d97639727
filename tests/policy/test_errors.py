"""Each case in problems/ is a policy, and the exact problems that its author is shown."""

import random
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from callgate.errors import PolicyError
from callgate.policy.loader import load_policy

CASES = {
    f"{file.stem}: {name}": case
    for file in sorted(Path(__file__).with_name("problems").glob("*.yaml"))
    for name, case in yaml.load(file.read_bytes(), yaml.CSafeLoader).items()
}
EVERY_KEY = Path(__file__).with_name("every_key.yaml")


def problems_of(path):
    with pytest.raises(PolicyError) as raised:
        load_policy(path)
    return raised.value.problems


@pytest.mark.parametrize("name", CASES)
def test_a_mistake_gives_exactly_these_problems(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file, text in CASES[name]["files"].items():
        Path(file).write_bytes(text.encode())
    shown = [
        {"at": f"{p.source}:{p.source.column}", "cause": p.cause, "fix": p.fix} for p in problems_of(".")
    ]
    assert shown == CASES[name]["problems"]


def test_the_source_line_is_short_harmless_and_shows_the_fault(tmp_path):
    path = tmp_path / "p.yaml"
    path.write_bytes(f'{{x-pad: {"a" * 5000}, "\\e[2J\u202e": 1, x-more: {"b" * 5000}}}'.encode())
    [problem] = problems_of(path)
    assert problem.cause == r"unknown key '\x1b[2J\u202e' in this policy"
    assert r"[2J\u202e" in problem.source_line
    assert len(problem.source_line) < 200


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def test_any_value_in_any_place_loads_or_is_refused_with_a_position(tmp_path):
    policy = yaml.load(EVERY_KEY.read_bytes(), yaml.CSafeLoader)
    odd = [
        None,
        True,
        0,
        -1,
        1.5,
        10**30,
        "",
        "*",
        "args",
        "args[*]",
        "a.b",
        [],
        [None],
        [[]],
        [{}],
        {},
        {"a": 1},
    ]
    path, choose, refused = tmp_path / "p.yaml", random.Random(1), 0
    places = list(slots(policy))
    for parent, key in places:
        sound, parent[key] = parent[key], choose.choice(odd)
        path.write_text(yaml.dump(policy, Dumper=yaml.CSafeDumper), encoding="utf-8")
        parent[key] = sound
        try:
            load_policy(path)
        except PolicyError as error:
            refused += 1
            assert all(problem.source_line for problem in error.problems)
    assert refused > len(places) / 2


def test_a_file_cut_short_never_crashes_the_loader(tmp_path):
    data, path = EVERY_KEY.read_bytes(), tmp_path / "p.yaml"
    for end in range(0, len(data), 23):
        path.write_bytes(data[:end])
        with suppress(PolicyError):
            assert load_policy(path).tools
