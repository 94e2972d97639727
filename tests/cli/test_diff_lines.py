"""A schema's edit is shown at the keyword's own file and line."""

import json

import pytest

FILES = {
    "p.yaml": """\
version: 1
defaults:
  roles: [a]
  retry: read_only
  schema: {$ref: s/whole.json}
tools:
  by_default: {}
  inline:
    schema:
      type: object
      properties:
        count:
          type: integer
          minimum: 1
          maximum: 11
        either:
          anyOf:
            - {type: boolean}
            - {type: string, maxLength: 22}
        part: {$ref: "s/parts.json#/definitions/part"}
      required: [count]
""",
    "s/whole.json": '{"type": "object", "title": "\\ud83d\\ude00",\n"properties": {"n":\n'
    '{"type": "number", "maximum": 33}}}',
    "s/parts.json": '{"definitions": {"part": {\n"type": "array",\n"items": {\n'
    '"type": "string", "maxLength": 44}}}}',
}


@pytest.mark.parametrize(
    ("was", "now", "source"),
    [
        ("11", "12", "p.yaml:15"),
        ("11", "10", "p.yaml:15"),
        ("          maximum: 11\n", "", "p.yaml:12"),
        ("22", "23", "p.yaml:19"),
        ("[count]", "[]", "p.yaml:21"),
        ("33", "34", "s/whole.json:3"),
        ("44", "43", "s/parts.json:4"),
    ],
)
def test_the_edited_keyword_is_pointed_at(callgate, write, was, now, source):
    for name, text in FILES.items():
        write(f"old/{name}", text)
        write(f"new/{name}", text.replace(was, now))
    [change] = json.loads(callgate("diff", "old", "new", "--format", "json").output)["changes"]
    assert change["source"] == f"new/{source}"
