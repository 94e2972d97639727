"""Arguments reach the engine as the model wrote them, and Pydantic validates what was judged."""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_ai.toolsets import ToolsetTool
from pydantic_core import from_json

from callgate import ToolError
from callgate.plugin import to_json
from callgate_plugins.common.retyping import check_converted


def _parse(text: str | bytes | bytearray) -> dict[str, Any]:
    try:
        parsed = from_json(text)
    except ValueError, TypeError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


class _Written(dict[str, Any]):
    """Keeps the text, whose faults (broken JSON, a repeated key) are lost in parsing."""

    text: Any


@dataclass
class Unchecked:
    """Takes the place of `tool`'s validator, and lets everything through to the engine."""

    tool: ToolsetTool[Any] | None

    def validate_json(self, input: str | bytes | bytearray, **_: Any) -> dict[str, Any]:
        written = _Written(_parse(input))
        written.text = input
        return written

    def validate_python(self, input: Any, **_: Any) -> Any:
        return input


def to_judge(arguments: dict[str, Any]) -> Any:
    """The model's own text, unless a hook has changed the arguments since."""
    if isinstance(arguments, _Written) and repr(arguments) == repr(_parse(arguments.text)):  # NaN != NaN
        return arguments.text
    return arguments


def validate(tool: ToolsetTool[Any], judged: dict[str, Any], context: Any) -> dict[str, Any]:
    try:
        validated: dict[str, Any] = tool.args_validator.validate_json(to_json(judged), context=context)
    except ValidationError as error:
        # Pydantic's own messages may quote the values.
        faults = [f"{'.'.join(map(str, e['loc'])) or 'arguments'} ({e['type']})" for e in error.errors()[:5]]
        raise ToolError(f"The tool does not accept: {', '.join(faults)}.") from error
    # A lone model parameter takes its fields from the top level.
    lone = len(validated) == 1 and validated.keys() != judged.keys()
    check_converted(judged, next(iter(validated.values())) if lone else validated)
    return validated
