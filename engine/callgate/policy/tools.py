"""Reads one tool: its own keys over its file's defaults."""

import re
from collections.abc import Sequence
from typing import Any

lazy import re2

from callgate.policy import model
from callgate.policy.hints import quoted
from callgate.policy.nodes import Map, plain
from callgate.policy.pasted import vet_pasted
from callgate.policy.paths import ValuePath
from callgate.policy.reader import Fields
from callgate.policy.rules import Selection, read_limit, read_rule, vet_scope
from callgate.policy.schema import NEEDS_BACKTRACKING
from callgate.policy.vocabulary import CALL_ROOTS, SESSION_FACTS, Vocabulary

REQUIRED_KEYS = ("schema", "roles", "retry")


def with_defaults(table: Fields, name: str, defaults: Fields | None) -> Fields:
    """The tool's effective keys. Each keeps its own position, and the whole stands at the tool's name."""
    tool = Fields(Map(table.node.document, table.node.mark(name, at_key=True)))
    for layer in (defaults, table[name]):
        if layer is not None:
            for key in layer.faulty:
                tool.pop(key, None)
            tool.faulty |= layer.faulty
            tool.update(layer)
            tool.node.update(layer.node)
            tool.node.marks.update(layer.node.marks)
    return tool


def retry_class(fields: Fields) -> Any:
    return fields.get("retry", {}).get("class")


class ToolReader:
    """Where a key is faulty the tool gets a stand-in, since the policy will be refused anyway."""

    def __init__(self, vocabulary: Vocabulary, name: str, fields: Fields) -> None:
        self.vocabulary = vocabulary
        self.report = vocabulary.report
        self.name = name
        self.fields = fields
        self.kind = retry_class(fields)

    def read(self) -> model.Tool:
        vocabulary, fields, name = self.vocabulary, self.fields, self.name
        self._only_for(fields, "fallback", "read_only")
        self._only_for(fields, "idempotency", "side_effecting")
        settings = {key: fields[key] for key in ("description", "timeout", "coerce") if key in fields}
        for key, read in _OPTIONAL_SECTIONS.items():
            if key in fields and (section := read(self, fields[key])) is not None:
                settings[key] = section
        own = Selection([name], [name])
        return model.Tool(
            name=name,
            schema=vocabulary.schemas[name] or {},
            roles=vocabulary.roles.read_list(fields, "roles", anyone=True) or frozenset(),
            retry=self._retry(self._section("retry")),
            repeat=self._repeat(self._section("repeat")),
            rules=tuple(read_rule(vocabulary, rule, [name]) for rule in fields.get("rules", ())),
            limits=tuple(read_limit(vocabulary, limit, own, name) for limit in fields.get("limits", ())),
            fallback=model.Fallback(plain(fields["fallback"])) if "fallback" in fields else None,
            marks=frozenset(fields.get("marks", ())),
            checks=tuple(map(_check, fields.get("checks", ()))),
            audit_show=self._paths(self._section("audit"), "show", ["args", "result", "caller", "session"]),
            source=fields.node.source(),
            sources={key: fields.node.source(key, at_key=True) for key in fields},
            **settings,
        )

    def _section(self, key: str) -> Fields:
        section: Fields | None = self.fields.get(key)
        return Fields(self.fields.node) if section is None else section

    def _only_for(self, fields: Fields, key: str, *kinds: str) -> None:
        if key in fields and self.kind not in (None, *kinds):
            cause = f"'{key}' is only for {' and '.join(kinds)} tools, and {quoted(self.name)} is {self.kind}"
            self.report(fields.node, key, cause, "remove it, or change the tool's retry class", at_key=True)

    def _paths(self, fields: Fields, key: str, roots: Sequence[str]) -> tuple[ValuePath, ...]:
        for index, path in enumerate(fields.get(key, ())):
            self.vocabulary.vet_path(fields.node[key], index, path, [self.name], roots)
        return tuple(fields.get(key, ()))

    def _retry(self, fields: Fields) -> model.Retry:
        self._only_for(fields, "attempts", "read_only", "idempotent")
        self._only_for(fields, "attempt_timeout", "read_only", "idempotent")
        self._only_for(fields, "unknown_for", "side_effecting")
        settings = {key: value for key, value in fields.items() if key != "class"}
        if self.kind == "side_effecting":
            settings["attempts"] = 1
        return model.Retry(kind=self.kind, **settings)

    def _repeat(self, fields: Fields) -> model.Repeat:
        if fields.get("then") == "fallback" and not self.fields.mentions("fallback"):
            fix = "give it one (read_only tools only), or write then: deny"
            self.report(fields.node, "then", f"{quoted(self.name)} has no fallback", fix)
        ignore = self._paths(fields, "ignore", ["args"])
        for index, path in enumerate(ignore):
            if path.steps == ("args",):
                self.report(
                    fields.node["ignore"], index, "this ignores every argument", "use a limit instead"
                )
        repeatable = self.kind != "side_effecting"
        settings = {"max": 5 if repeatable else 1, "reset": repeatable, **fields, "ignore": ignore}
        return model.Repeat(**settings)

    def _concurrency(self, fields: Fields) -> model.Concurrency | None:
        vet_scope(self.vocabulary, fields, [self.name])
        return model.Concurrency(**fields) if "max" in fields else None

    def _breaker(self, fields: Fields) -> model.Breaker | None:
        vet_scope(self.vocabulary, fields, [self.name])
        return model.Breaker(**fields) if "failures" in fields else None

    def _approvers(self, fields: Fields) -> model.Approvers:
        settings = {**fields, "roles": self.vocabulary.roles.read_list(fields, "roles")}
        return model.Approvers(**settings)

    def _idempotency(self, fields: Fields) -> model.Idempotency:
        settings = {**fields, "key": self._paths(fields, "key", CALL_ROOTS)}
        return model.Idempotency(**settings)

    def _remember(self, fields: Fields) -> dict[str, ValuePath]:
        for name, path in fields.items():
            if name in SESSION_FACTS or ValuePath.parse(name) != ValuePath((name,)):
                fix = "choose a name without dots or brackets, other than marks and called"
                self.report(fields.node, name, f"{quoted(name)} cannot be remembered", fix, at_key=True)
            self.vocabulary.vet_path(fields.node, name, path, [self.name], ["args", "result"])
        return dict(fields)

    def _output(self, fields: Fields) -> model.Output:
        patterns = tuple(fields.get("patterns", ()))
        for index, pattern in enumerate(patterns):
            vet_pasted(self.vocabulary.reader, fields.node["patterns"], index)
            if fault := _redaction_fault(pattern):
                self.report(fields.node["patterns"], index, *fault)
        redact = frozenset(fields.get("redact", ()))
        return model.Output(redact=redact, patterns=patterns, max_size=fields.get("max_size"))


_OPTIONAL_SECTIONS = {
    "concurrency": ToolReader._concurrency,
    "breaker": ToolReader._breaker,
    "approvers": ToolReader._approvers,
    "idempotency": ToolReader._idempotency,
    "remember": ToolReader._remember,
    "output": ToolReader._output,
}


def _redaction_fault(pattern: str) -> tuple[str, str] | None:
    """Results are searched by RE2, whose syntax is not quite that of a schema's patterns."""
    options = re2.Options()
    options.log_errors = False
    try:
        re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        if re.search(r": (\(\?<?[=!]|\(\?P=|\\[1-9k])", reason):
            return NEEDS_BACKTRACKING, ""
        fix = r"write \x{00e9} for \u00e9" if reason.endswith(r"\u") else "use RE2's syntax"
        return f"this pattern is not a valid regular expression: {reason}", fix
    return None


def _check(fields: Fields) -> model.PythonCheck:
    options = plain(fields.get("with", {}))
    return model.PythonCheck(use=fields.get("use", ""), options=options, source=fields.node.source())
