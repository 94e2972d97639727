"""JSON Schemas for editors, derived from the grammar tables.

They know keys and types. What depends on meaning, such as whether a role exists, is left to the loader.
"""

from collections.abc import Callable
from typing import Any

from callgate.policy import grammar as policy
from callgate.policy.files import VERSION
from callgate.policy.grammar import OTHER, Grammar, Section
from callgate.policy.kinds import KINDS
from callgate.policy.vocabulary import CALL_ROOTS
from callgate.review.testing import grammar as tests

type Schema = dict[str, Any]

_DRAFT = "http://json-schema.org/draft-07/schema#"  # the one that every editor reads
_SAME_RULES = {"allowed": "enum", "min": "minimum", "max": "maximum"}
_NOT_EMPTY = {"array": "minItems", "object": "minProperties", "string": "minLength"}


class Definitions:
    """A schema for each section of a grammar. `prefix` keeps two grammars' sections apart in one file."""

    def __init__(self, grammar: Grammar, prefix: str) -> None:
        self._grammar, self._prefix = grammar, prefix
        self.sections = {name: self._section(table) for name, table in grammar.items()}

    def reference(self, section: str) -> Schema:
        return {"$ref": f"#/definitions/{self._name(section)}"}

    def document(self, root: str, *others: Definitions) -> Schema:
        named = {part._name(name): sub for part in (self, *others) for name, sub in part.sections.items()}
        return {"$schema": _DRAFT, "title": f"callgate {root}", **self.sections[root], "definitions": named}

    def _name(self, section: str) -> str:
        return f"{self._prefix}.{section.replace(' ', '-')}"

    def _section(self, table: Section) -> Schema:
        keys = {name: self._key(rules) for name, rules in table.items()}
        other = keys.pop(OTHER, False)
        schema = {"type": "object", "properties": keys, "patternProperties": {"^x-": True}}
        required = [name for name, rules in table.items() if rules.get("required")]
        return schema | {"additionalProperties": other} | ({"required": required} if required else {})

    def _key(self, rules: dict[str, Any]) -> Schema:
        forms = [self._form(kind, rules) for kind in rules["type"]]
        if rules.get("nullable") and "any" not in rules["type"]:
            forms.append({"type": "null"})
        # Draft 7 ignores a description that stands beside a reference.
        schema = forms[0] if len(forms) == 1 and "$ref" not in forms[0] else {"anyOf": forms}
        return {"description": rules["meta"]["doc"], **schema}

    def _form(self, kind: str, rules: dict[str, Any]) -> Schema:
        meta = rules["meta"]
        if kind == "dict" and "section" in meta:
            return self.reference(meta["section"])
        if "short" in meta:
            return self._form(kind, self._grammar[meta["section"]][meta["short"]])
        schema = KINDS[kind].json_schema | {
            ours: rules[key] for key, ours in _SAME_RULES.items() if key in rules
        }
        if rules.get("empty") is False:
            schema |= {word: 1 for name, word in _NOT_EMPTY.items() if schema.get("type") == name}
        if kind == "list" and "items" in meta:
            schema["items"] = self.reference(meta["items"])
        if kind == "dict" and "values" in meta:
            schema["additionalProperties"] = self._named(meta["values"])
        return schema

    def _named(self, content: str) -> Schema:
        if content in self._grammar:
            return {"anyOf": [self.reference(content), {"type": "null"}]}
        return KINDS[content].json_schema


def _policy_definitions() -> Definitions:
    definitions = Definitions(policy.GRAMMAR, "policy")
    sections = definitions.sections
    sections["policy"]["properties"]["version"]["enum"] = [VERSION, str(VERSION)]
    sections["selector"]["properties"]["retry"]["items"] = {"enum": policy.RETRY_CLASSES}
    condition = sections["condition"]
    condition["patternProperties"][rf"^({'|'.join(CALL_ROOTS)})($|[.\[])"] = condition["additionalProperties"]
    condition["additionalProperties"] = False
    return definitions


def policy_schema() -> Schema:
    return _policy_definitions().document("policy")


def suite_schema() -> Schema:
    own, inline = Definitions(tests.GRAMMAR, "test"), _policy_definitions()
    own.sections["test file"]["properties"]["policy"]["anyOf"] = [
        {"type": "string"},
        inline.reference("policy"),
    ]
    own.sections["test"]["properties"]["steps"]["items"] = {
        "anyOf": [own.reference(f"{kind} step") for kind in tests.STEP_KINDS]
    }
    for kind in tests.STEP_KINDS:
        own.sections[f"{kind} step"].setdefault("required", []).append(kind)
    return own.document("test file", inline)


SCHEMAS: dict[str, Callable[[], Schema]] = {"policy": policy_schema, "test": suite_schema}
