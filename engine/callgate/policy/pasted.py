"""Text that is compared with a call's, and is not what its author sees: a rule on it would never fire."""

import re
from typing import Any

from callgate.policy.hints import ODD_SPACES, quoted
from callgate.policy.reader import Reader

# Soft hyphens and marks of direction come with text from documents, and with paths from Windows dialogs.
_UNSEEN = re.compile(f"[{ODD_SPACES}\u00ad\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069]")
# What double quotes make of a pattern's \b, and of C:\temp.
_ESCAPED = re.compile(r"[\a\x08]|^\^?[A-Za-z]:[\x00-\x1f\x85\u2028\u2029]")


def vet_pasted(reader: Reader, node: Any, key: str | int) -> None:
    """Vets a text, or each in a list. A character that is spelt by its number is meant."""
    value = node[key]
    if isinstance(value, list):
        for index in range(len(value)):
            vet_pasted(reader, value, index)
    elif isinstance(value, str) and (found := _ESCAPED.search(value) or _UNSEEN.search(value)):
        code = ord(found[0][-1])
        if re.search(rf"(?i)\\(x|u0*){code:02x}", node.document.line(node.mark(key)[0])):
            return
        if found.re is _ESCAPED:
            cause = f"in double quotes a backslash starts an escape, so {quoted(value)} holds U+{code:04X}"
            reader.report(node, key, cause, "put text that has backslashes in single quotes")
        else:
            fix = f'type it again; if the character is meant, write \\u{code:04x} inside "..."'
            reader.report(node, key, f"{quoted(value)} has an invisible character or an odd space", fix)
