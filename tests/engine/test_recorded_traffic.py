"""Calls that real models made: BFCL's, and conversations from tau-bench and tau2-bench."""

import gzip
import json
from itertools import groupby

import pytest

from callgate import Caller, Engine, ToolError
from support import Clock, play

RETRY = {"read": "read_only", "generic": "read_only", "think": "read_only", "write": "side_effecting"}


def rows(path):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def engine_for(path, tools):
    text = json.dumps(
        {"version": 1, "defaults": {"roles": ["*"]}, "tools": tools}, ensure_ascii=False, indent=1
    )
    path.write_text(text, encoding="utf-8")
    return Engine.load(path, store="memory://", clock=Clock())


@pytest.fixture(scope="module")
def conversations(public_data, tmp_path_factory):
    """Each with the code that every call got under default budgets, on a stopped clock."""
    kinds = json.loads((public_data / "tau-tool-kinds.json").read_text(encoding="utf-8"))
    engines = {}
    for domain, tools in json.loads((public_data / "tau-tools.json").read_text(encoding="utf-8")).items():
        functions = [tool["function"] for tool in tools]
        policy = {
            f["name"]: {"schema": f["parameters"], "retry": RETRY[kinds[domain][f["name"]]]}
            for f in functions
        }
        engines[domain] = engine_for(tmp_path_factory.mktemp("tau") / "policy.yaml", policy)
    found = rows(public_data / "tau.jsonl.gz")
    for number, conversation in enumerate(found):
        engine, caller = engines[conversation["domain"]], Caller(f"customer-{number}")
        for call in conversation["calls"]:
            error = ToolError("failed") if call["error"] else None
            result = play(engine, call["name"], call["arguments"], caller, raises=error, id=call["id"])
            call["ran"] = result.attempts == 1
    return found


def test_runaway_loops_are_cut_off_after_five_runs(conversations):
    streaks = [
        [call["ran"] for call in streak]
        for conversation in conversations
        for _, streak in groupby(conversation["calls"], lambda c: (c["name"], json.loads(c["arguments"])))
    ]
    runaways = [streak for streak in streaks if len(streak) > 10]
    assert len(runaways) >= 2
    assert all(not any(streak[5:]) for streak in streaks)


def test_solved_conversations_are_left_alone(conversations):
    good = [call for c in conversations if c["reward"] == 1 for call in c["calls"] if not call["error"]]
    refused = [call for call in good if not call["ran"]]
    print(f"{len(refused)} of {len(good)} refused")
    assert len(refused) < len(good) / 1000


def _without_unknown_keywords(schema):
    if isinstance(schema, list):
        return [_without_unknown_keywords(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    cleaned = {key: value for key, value in schema.items() if key != "optional"}
    if "items" in cleaned:
        cleaned["items"] = _without_unknown_keywords(cleaned["items"])
    if "properties" in cleaned:
        cleaned["properties"] = {k: _without_unknown_keywords(v) for k, v in cleaned["properties"].items()}
    return cleaned


def test_bfcl_calls_get_their_recorded_verdict(public_data, tmp_path):
    entries = [entry for entry in rows(public_data / "bfcl.jsonl.gz") if entry["calls"]]
    tools = {
        f"t{n}": {"schema": _without_unknown_keywords(entry["tool"]["parameters"]), "retry": "read_only"}
        for n, entry in enumerate(entries)
    }
    engine = engine_for(tmp_path / "policy.yaml", tools)
    for n, entry in enumerate(entries):
        for call in entry["calls"]:
            result = play(engine, f"t{n}", json.dumps(call["arguments"]), session=str(n))
            assert result.code in ("ok", "invalid_arguments")
            if result.ok != call["valid"]:
                assert call["valid"], entry["id"]
                assert call.get("extra_keys") or "format" in result.message, (entry["id"], result.message)
