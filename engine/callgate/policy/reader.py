"""Checks a document against a grammar, and collects every problem.

    GRAMMAR = {
        "suite": {"steps": key("list", "What happens, in order.", items="step", required=True)},
        "step": {"wait": key("duration", "How long to wait.")},
    }
    reader = Reader(GRAMMAR)
    suite = reader.read_root(read_document(path), "suite")
    for step in suite.get("steps", []):        # only the sound values, converted: 2m is 120.0
        if step.get("wait", 0) > 60:
            reader.report(step.node, "wait", "the wait is too long", "use at most 1m")
    reader.finish()                            # raises PolicyError if there was any problem

`callgate.policy.grammar.key` describes a key, and `callgate.policy.kinds.KINDS` lists the types.
"""

from typing import Any

from cerberus import TypeDefinition, Validator, errors

from callgate.errors import PolicyError, Problem
from callgate.policy.grammar import OTHER, Grammar
from callgate.policy.hints import described, either, nearest, quoted, suggestion
from callgate.policy.kinds import KINDS, Invalid, type_hint
from callgate.policy.nodes import Document, Map, Marked, Seq

_FAULTY: Any = sentinel("_FAULTY")
_SPELT_CHOICES = 8  # more would bury the cause
_TYPE_RULES = {"type", "required", "nullable", "meta"}


class Fields(dict[str, Any]):
    """The sound keys of one mapping, converted. A nested section is itself a `Fields`.

    `node` is the mapping as written. `faulty` names the keys already reported, whether wrong, misspelt
    or missing, so that nobody reports what follows from them. A list of values with a faulty item is
    faulty; in a list of sections, an item that is no mapping is a `Fields` with every key faulty.
    """

    def __init__(self, node: Map) -> None:
        self.node = node
        self.faulty: set[str] = set()

    def mentions(self, key: str) -> bool:
        return key in self or key in self.faulty


class _Validator(Validator):  # type: ignore[misc]
    types_mapping = {  # noqa: RUF012
        name: TypeDefinition(name, kind.classes, () if bool in kind.classes else (bool,))
        for name, kind in KINDS.items()
    }


class Reader:
    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self.problems: list[Problem] = []
        self._validators: dict[str, Any] = {}
        self._verdicts: dict[tuple[Any, ...], dict[str, int]] = {}
        self._seen: dict[tuple[int, str], Fields] = {}  # each keeps its node, and so its id, alive

    def report(
        self, node: Marked, key: str | int | None, cause: str, fix: str = "", *, at_key: bool = False
    ) -> None:
        """Note a problem with `node[key]`, with the key itself, or with the whole node if `key` is None."""
        self.problems.append(node.document.problem(node.mark(key, at_key=at_key), cause, fix))

    def finish(self) -> None:
        if self.problems:
            raise PolicyError(self.problems)

    def read_root(self, document: Document, section: str) -> Fields:
        """Read a whole file, taking over its own problems. An empty file is an empty mapping."""
        self.problems += document.problems
        if isinstance(document.root, Map):
            return self.read(document.root, section)
        nothing = Map(document, document.start)
        if document.root is None and not document.problems:
            return self.read(nothing, section)
        if document.root is not None:
            cause = f"the file must be a mapping, not {described(document.root)}"
            self.report(nothing, None, cause, type_hint(document.root, ["dict"]))
        return self._placeholder(nothing, section)

    def read(self, node: Map, section: str, label: str = "") -> Fields:
        """Read one mapping and all that is nested in it. `label` is the key that a short form stood at."""
        if (fields := self._seen.get((id(node), section))) is not None:
            return fields
        fields = self._seen[id(node), section] = Fields(node)
        table = self.grammar[section]
        verdict = self._verdict(node, section)
        for key in node:
            value = _FAULTY
            if key in table and key != OTHER:
                if key in verdict:
                    self._refuse(node, key, table[key], verdict[key], label or key)
                else:
                    value = self._value(node, key, table[key])
            elif key.startswith("x-"):
                continue
            elif OTHER in table and ("." in key or not nearest(key, table)):
                meta = table[OTHER]["meta"]
                value = self._nested(node, key, meta["section"], f"write {uncapped(meta['doc'])}")
            else:
                self._unknown(fields, key, section)
            if value is _FAULTY:
                fields.faulty.add(key)
            else:
                fields[key] = value
        for key in verdict:
            if not fields.mentions(key):
                self.missing(fields, key, section)
        return fields

    def missing(self, fields: Fields, key: str, section: str) -> None:
        fields.faulty.add(key)
        doc = self.grammar[section][key]["meta"]["doc"]
        self.report(fields.node, None, f"this {section} has no {quoted(key)}", f"add {key}: {uncapped(doc)}")

    def _verdict(self, node: Map, section: str) -> dict[str, int]:
        """Cerberus's error code for each key. It is slow, so mappings of one shape are judged once."""
        table = self.grammar[section]
        known = {key: value for key, value in node.items() if key in table and key != OTHER}
        shape = [
            (key, type(value), None if table[key].keys() <= _TYPE_RULES else repr(value))
            for key, value in known.items()
        ]
        if (verdict := self._verdicts.get(signature := (section, *shape))) is None:
            if section not in self._validators:
                self._validators[section] = _Validator(table)
            validator = self._validators[section]
            validator.validate(known, normalize=False)
            verdict = {error.document_path[0]: error.code for error in validator._errors}
            self._verdicts[signature] = verdict
        return verdict

    def _unknown(self, fields: Fields, key: str, section: str) -> None:
        table = self.grammar[section]
        fix = suggestion(key, table)
        if fields.node[key] is None and ":" in key:
            fix = "put a space after the colon"
        elif fields.node[key] is None and not nearest(key, table):
            fix = f"inside {{...}}, quote text that has a comma; otherwise {fix}"
        if meant := nearest(key.partition(":")[0], table):
            fields.faulty.add(meant)
        self.report(fields.node, key, f"unknown key {quoted(key)} in this {section}", fix, at_key=True)

    def _refuse(self, node: Map, key: str, rules: dict[str, Any], code: int, label: str) -> None:
        value = node[key]
        if code in (errors.BAD_TYPE.code, errors.NOT_NULLABLE.code):
            self._wrong_type(node, key, rules["type"], quoted(label))
        elif "allowed" in rules:
            allowed = [str(choice) for choice in rules["allowed"]]
            cause = f"{quoted(label)} must be {either(allowed)}, not {described(value)}"
            if len(allowed) > _SPELT_CHOICES:
                cause = f"{quoted(label)} cannot be {described(value)}"
            self.report(node, key, cause, suggestion(str(value), allowed))
        elif code == errors.EMPTY_NOT_ALLOWED.code:
            self.report(node, key, f"{quoted(label)} is empty", "fill it in, or remove it")
        else:
            self.report(
                node, key, f"{quoted(label)} cannot be {described(value)}", uncapped(rules["meta"]["doc"])
            )

    def _wrong_type(self, node: Any, key: str | int, kinds: list[str], label: str = "") -> Any:
        label = label or ("each item" if isinstance(key, int) else quoted(key))
        cause = f"{label} must be {either(KINDS[kind].words for kind in kinds)}, not {described(node[key])}"
        self.report(node, key, cause, type_hint(node[key], kinds))
        return _FAULTY

    def _value(self, node: Map, key: str, rules: dict[str, Any]) -> Any:
        value, meta = node[key], rules["meta"]
        if value is None:
            return None
        if "short" in meta and not isinstance(value, Map):
            long_form = Map(node.document, node.mark(key))
            long_form[meta["short"]] = value
            return self.read(long_form, meta["section"], key)
        if "section" in meta and isinstance(value, Map):
            return self.read(value, meta["section"])
        if "items" in meta and isinstance(value, Seq):
            items = [self._nested(value, index, meta["items"]) for index in range(len(value))]
            return [self._placeholder(value, meta["items"]) if item is _FAULTY else item for item in items]
        if "values" in meta and isinstance(value, Map):
            return self._named(value, meta["values"])
        return self._convert(node, key, next(kind for kind in rules["type"] if KINDS[kind].admits(value)))

    def _nested(self, node: Any, key: str | int, section: str, example: str = "") -> Any:
        if isinstance(node[key], Map):
            return self.read(node[key], section)
        if not example:
            return self._wrong_type(node, key, ["dict"])
        self.report(node, key, f"{quoted(key)} must be a mapping, not {described(node[key])}", example)
        return _FAULTY

    def _placeholder(self, parent: Marked, section: str) -> Fields:
        """Stands for a section that was no mapping, so that its neighbours keep their places."""
        fields = Fields(Map(parent.document, parent.start))
        fields.faulty.update(self.grammar[section])
        return fields

    def _named(self, node: Map, content: str) -> Fields:
        """A mapping from names of the author's choice to a section, or to a kind of value."""
        fields = Fields(node)
        for name, written in node.items():
            self._convert(node, name, "name", at_key=True)
            if content not in self.grammar:
                value = self._convert(node, name, content)
            elif written is None:
                value = self.read(Map(node.document, node.mark(name, at_key=True)), content)
            elif (value := self._nested(node, name, content)) is _FAULTY:
                value = self._placeholder(node, content)
            if value is _FAULTY:
                fields.faulty.add(name)
            else:
                fields[name] = value
        return fields

    def _convert(self, node: Any, key: str | int, kind_name: str, *, at_key: bool = False) -> Any:
        kind, value = KINDS[kind_name], key if at_key else node[key]
        if not kind.admits(value):
            return self._wrong_type(node, key, [kind_name])
        if kind.item:
            items = [self._convert(value, index, kind.item) for index, _ in enumerate(node[key])]
            return _FAULTY if _FAULTY in items else items
        try:
            return kind.convert(value) if kind.convert else value
        except Invalid as invalid:
            self.report(node, key, *invalid.args, at_key=at_key)
            return _FAULTY


def uncapped(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:].removesuffix(".")
