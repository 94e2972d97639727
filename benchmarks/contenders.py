"""callgate and its peers, each set up for the workload in the fastest form found for it."""

import hashlib
import tempfile
import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
import workload
import yaml
from edictum import Edictum, Principal
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from timing import Judge

from callgate import Call, Caller, Engine

with warnings.catch_warnings(action="ignore"):  # the package announces a change of name on import
    from agent_os.policies import PolicyDocument, PolicyEvaluator

Tools = dict[str, list[str]]

CALLERS = {user: Caller(user, roles=[role], tenant="acme") for user, role in workload.USERS.items()}
PRINCIPALS = {user: Principal(user_id=user, role=role) for user, role in workload.USERS.items()}

_NOTE_TOO_LONG = f"(?s)^.{{{workload.MAX_NOTE + 1}}}"


def callgate_policy(tools: Tools) -> dict[str, Any]:
    rule = {
        "id": "large-amount",
        "when": {"args.amount": {"gt": workload.MANAGERS_ABOVE}},
        "unless": {"caller.roles": {"has": "manager"}},
        "then": "deny",
    }
    return {
        "version": 1,
        "defaults": {
            "schema": workload.SCHEMA,
            "retry": "read_only",
            "rules": [rule],
            "repeat": workload.MAX_REPEATS,
            "limits": [{"max": workload.MAX_PER_MINUTE, "every": "1m"}],
            "concurrency": 20,
        },
        "tools": {name: {"roles": roles} for name, roles in tools.items()},
    }


def load_engine(policy: dict[str, Any], store: str = "memory://", **options: Any) -> Engine:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.yaml")
        path.write_text(yaml.safe_dump(policy), encoding="utf-8")
        return Engine.load(path, store=store, **options)


def callgate(tools: Tools) -> Judge:
    return evaluating(load_engine(callgate_policy(tools)))


def evaluating(engine: Engine) -> Judge:
    def judge(tool: str, text: str, user: str, session: str) -> bool:
        with engine.evaluate(Call(tool, text, session=session), CALLERS[user]) as decision:
            if decision.allowed:
                decision.succeed(None)
                return True
        return False

    return judge


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    order_id: Annotated[str, Field(pattern=workload.ORDER_ID)]
    amount: Annotated[int, Field(ge=1, le=workload.MAX_AMOUNT)]
    currency: Literal["EUR", "GBP", "USD"]
    note: Annotated[str, Field(max_length=workload.MAX_NOTE)] = ""


def hand_written(tools: Tools) -> Judge:
    limiter = MovingWindowRateLimiter(MemoryStorage())
    rate = RateLimitItemPerMinute(workload.MAX_PER_MINUTE)
    runs: dict[tuple[str, str, bytes], int] = {}
    users = workload.USERS

    def judge(tool: str, text: str, user: str, session: str) -> bool:
        role = users[user]
        if role not in tools.get(tool, ()):
            return False
        try:
            arguments = _Arguments.model_validate_json(text)
        except ValidationError:
            return False
        if arguments.amount > workload.MANAGERS_ABOVE and role != "manager":
            return False
        key = (session, tool, hashlib.sha256(text.encode()).digest())
        runs[key] = count = runs.get(key, 0) + 1
        return count <= workload.MAX_REPEATS and limiter.hit(rate, user, tool)

    return judge


def policy_evaluator(tools: Tools) -> Judge:
    # A rule tests one field and the first match wins, so the tool and the role are joined into one field.
    grants = frozenset(f"{name}:{role}" for name, roles in tools.items() for role in roles)
    table = [
        ("grant", "not_in", grants, "deny"),
        ("order_id", "matches", f"^(?!{workload.ORDER_ID})", "deny"),
        ("amount", "lt", 1, "deny"),
        ("amount", "gt", workload.MAX_AMOUNT, "deny"),
        ("currency", "not_in", workload.CURRENCIES, "deny"),
        ("note", "matches", _NOTE_TOO_LONG, "deny"),
        ("amount", "lte", workload.MANAGERS_ABOVE, "allow"),
        ("role", "eq", "manager", "allow"),
    ]
    rules = [
        {
            "name": f"rule{position}",
            "priority": -position,
            "condition": {"field": field, "operator": operator, "value": value},
            "action": action,
        }
        for position, (field, operator, value, action) in enumerate(table)
    ]
    evaluator = PolicyEvaluator([PolicyDocument.model_validate({"name": "orders", "rules": rules})])
    users = workload.USERS

    def judge(tool: str, text: str, user: str, session: str) -> bool:
        context = orjson.loads(text)
        context["role"] = role = users[user]
        context["grant"] = f"{tool}:{role}"
        return evaluator.evaluate(context).allowed

    return judge


def edictum_guard(tools: Tools, **options: Any) -> Edictum:
    # Every call scans all the rules, so one rule for all tools is faster than one for each.
    def and_role(operator: str, role: str, test: dict[str, Any]) -> dict[str, Any]:
        return {"all": [{"principal.role": {operator: role}}, test]}

    faults = [
        and_role("equals", role, {"tool.name": {"not_in": [name for name in tools if role in tools[name]]}})
        for role in workload.ROLES
    ]
    faults += [
        {"not": {"args.order_id": {"matches": workload.ORDER_ID}}},
        {"not": {"args.amount": {"gte": 1}}},
        {"args.amount": {"gt": workload.MAX_AMOUNT}},
        {"not": {"args.currency": {"in": workload.CURRENCIES}}},
        {"args.note": {"matches": _NOTE_TOO_LONG}},
        and_role("not_equals", "manager", {"args.amount": {"gt": workload.MANAGERS_ABOVE}}),
    ]
    block = {"action": "block", "message": "Refused."}
    ruleset = {
        "apiVersion": "edictum/v1",
        "kind": "Ruleset",
        "metadata": {"name": "orders"},
        "defaults": {"mode": "enforce"},
        "rules": [{"id": "orders", "type": "pre", "tool": "*", "when": {"any": faults}, "then": block}],
    }
    return Edictum.from_yaml_string(yaml.safe_dump(ruleset), **options)


def edictum(tools: Tools) -> Judge:
    guard = edictum_guard(tools)

    def judge(tool: str, text: str, user: str, session: str) -> bool:
        return guard.evaluate(tool, orjson.loads(text), principal=PRINCIPALS[user]).decision == "allow"

    return judge
