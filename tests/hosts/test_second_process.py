"""A run pauses here, and a new interpreter resumes it. They share only SQLite and the saved state."""

import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from callgate import Call, Engine
from hosts.desk import POLICY, Desk
from support import ANN, write_policy

RESUME = """
import pickle, sys
from callgate import Engine
from hosts.desk import Desk

kind, policy, store, turn, checkpoints = pickle.load(sys.stdin.buffer)
desk = Desk()
host = kind(Engine.load(policy, store=store), desk.functions)
for name, saved in checkpoints.items():
    getattr(host.saver, name).update(saved)
print(host.resume(turn, True).codes, desk.ran)
"""


@pytest.mark.parametrize(
    ("driver", "name"),
    [
        ("langchain", "langchain_node"),
        ("openai_agents", "openai_agents"),
        ("pydantic_ai", "pydantic_ai-sync"),
    ],
)
def test_a_pause_is_resumed_and_counted_once(tmp_path, driver, name):
    kind, desk = import_module(f"hosts.host_{driver}").HOSTS[name], Desk()
    policy, store = write_policy(tmp_path / "policy.yaml", POLICY), f"sqlite:///{tmp_path}/state.db"
    engine = Engine.load(policy, store=store)
    host = kind(engine, desk.functions)
    turn = host.turn([("refund", {"order": "A1", "amount": 600}), ("refund", {"order": "A2"})], ANN, "s")
    assert turn.paused and desk.ran == [("refund", "A2", 7)]

    parts = ("storage", "writes", "blobs") if driver == "langchain" else ()
    checkpoints = {part: dict(getattr(host.saver, part)) for part in parts}
    done = subprocess.run(
        [sys.executable, "-c", RESUME],
        input=pickle.dumps((kind, policy, store, turn, checkpoints)),
        cwd=Path(__file__).parents[1],
        capture_output=True,
        timeout=120,
    )
    assert done.stdout.decode().strip() == "['ok', 'ok'] [('refund', 'A1', 600)]", done.stderr.decode()
    left = [engine.preview(Call("refund", {"order": "A3", "amount": n}), ANN).code for n in (393, 394)]
    assert left == ["ok", "budget_exhausted"]
