"""One tool's stateless checks, compiled once."""

from collections.abc import Mapping
from typing import Any

from callgate.calls import Call, Caller
from callgate.checks.arguments import BadArguments, canonical, parse_arguments, parse_value
from callgate.checks.conditions import compile_passes
from callgate.checks.defaults import build_case_folder
from callgate.checks.identity import digester
from callgate.checks.python import BoundCheck, Check
from callgate.checks.refusal import Reason, Refusal
from callgate.checks.schema import argument_schema
from callgate.plain import plain_or_none, to_plain
from callgate.policy.model import Rule, Tool
from callgate.policy.reads import key_paths, paths_read

MAX_SIZE = 1 << 20
MAX_DEPTH = 64


class CompiledRule:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.label = f"rule {rule.id}"
        self.passes = compile_passes(rule.when, rule.unless)
        message = rule.message or f"The rule {rule.id} forbids this call. Do not retry it unchanged."
        self.denial = Refusal("denied", message, self.label, rule.source, rule.id)
        text = rule.message or f"The rule {rule.id} asks for approval."
        self.reason = Reason(self.label, self.label, text, rule.source, rule.id, rule.approvers)


class Chain:
    def __init__(
        self, tool: Tool, checks: Mapping[str, Check], max_size: int = MAX_SIZE, max_depth: int = MAX_DEPTH
    ) -> None:
        self.tool = tool
        message = f"You may not use {tool.name}. Do not retry it."
        self.forbidden = Refusal("forbidden", message, "roles", tool.source_of("roles"))
        self._max_size, self._max_depth = max_size, max_depth

        read = paths_read(tool)
        enforced = {path for path in paths_read(tool, shadow=False) if path.root == "args"}
        schema = self._schema = argument_schema(tool.schema, enforced, tool.coerce)
        self.is_valid, self.fill = schema.is_valid, schema.fill
        self._schema_source = tool.source_of("schema")
        self.digest = digester(tool.name, tool.repeat.ignore, schema.without_defaults)
        self.exact_digest = digester(tool.name) if tool.repeat.ignore or schema.without_defaults else None
        has_argument_keys = any(path.root == "args" for path in key_paths(tool))
        self.fold_case = build_case_folder(tool.schema) if has_argument_keys else None
        # Shadow mode changes nothing, so the defaults that only it reads go into a copy.
        shadowed = {path for path in read if path.root == "args"} - enforced
        self._shadow_fill = argument_schema(tool.schema, shadowed, False).fill if shadowed else None

        self.rules = tuple(map(CompiledRule, tool.rules))
        self.denying = tuple(r for r in self.rules if r.rule.then == "deny" and not r.rule.shadow)
        self.approving = tuple(r for r in self.rules if r.rule.then == "approve" and not r.rule.shadow)
        self.shadows = tuple(r for r in self.rules if r.rule.shadow)
        self.checks = tuple(BoundCheck(tool.name, used, checks[used.use]) for used in tool.checks)

        self.reads = bool(read or self.rules or any(limit.when or limit.unless for limit in tool.limits))
        self.reads_session = any(path.root == "session" for path in read)
        named = {path.steps[1] for path in read if path.root == "caller" and len(path.steps) > 1}
        self._attrs = tuple(named - {"id", "tenant", "roles"})

    def shown_schema(self) -> dict[str, Any]:
        """A copy, for a model to read."""
        schema: dict[str, Any] = to_plain(self.tool.schema)
        return schema

    def reparse(self, call: Call, bad: BadArguments) -> dict[str, Any] | Refusal:
        """For arguments that did not parse."""
        if bad.encoded_twice and self.tool.coerce and (inner := self._unwrap(call)) is not None:
            return inner
        return Refusal(bad.code, bad.message, "parse", self.tool.source)

    def mend(self, arguments: dict[str, Any], strict: bool) -> Refusal | None:
        """For arguments that fail the schema. If that is allowed, they are repaired in place."""
        if self.tool.coerce:
            repaired = self._schema.repair(arguments, self._max_depth)
        else:
            repaired = self._schema.drop_nulls(arguments) if strict else None
        if repaired is not None and self.is_valid(arguments):
            return None
        message = self._schema.explain(arguments, len(canonical(arguments)))
        return Refusal("invalid_arguments", message, "schema", self._schema_source)

    def document(self, arguments: dict[str, Any], caller: Caller, roles: list[str]) -> dict[str, Any]:
        """What conditions read, less the session."""
        view = {"id": caller.id, "tenant": caller.tenant, "roles": roles}
        for name in self._attrs:
            view[name] = plain_or_none(caller.attrs.get(name))
        return {"args": arguments, "caller": view}

    def reasons(self, document: dict[str, Any]) -> tuple[Reason, ...]:
        return tuple([compiled.reason for compiled in self.approving if not compiled.passes(document)])

    def shadow_document(self, document: dict[str, Any]) -> dict[str, Any]:
        if self._shadow_fill is None:
            return document
        arguments = plain_or_none(document["args"])
        self._shadow_fill(arguments)
        return {**document, "args": arguments}

    def _unwrap(self, call: Call) -> dict[str, Any] | None:
        raw: Any = call.arguments
        try:
            text = parse_value(raw if isinstance(raw, str) else raw.decode(), 1)
            return parse_arguments(text, self._max_size, self._max_depth)
        except BadArguments:
            return None
