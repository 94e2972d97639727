"""Replaces the union of the spans that a tool's `output` hides in a text."""

import re
import sys

from callgate.checks.redaction.fields import FieldFinder
from callgate.checks.redaction.layers import decode_layers
from callgate.checks.redaction.patterns import PatternFinder, find_matches
from callgate.policy.model import Output

REDACTED = "[redacted]"


class Redactor:
    def __init__(self, output: Output | None) -> None:
        self.fields = FieldFinder(output.redact if output else ())
        self.patterns = PatternFinder(output.patterns if output else ())

    def redact_text(
        self, text: str, *, stop: int = sys.maxsize, secrets: re.Pattern[str] | None = None
    ) -> str:
        """The redacted form of `text[:stop]`. Matches of `secrets` are hidden in the same pass."""
        layers = decode_layers(text)
        spans = [*self.fields.find_spans(layers, stop), *self.patterns.find_spans(layers, stop)]
        if secrets:
            spans += find_matches(secrets, layers, stop)
        pieces, offset = [], 0
        # Of the spans that start together, the longest comes first, and a quoted one before a bare one.
        for start, end, quote in sorted(set(spans), key=lambda span: (span[0], -span[1], -len(span[2]))):
            if offset <= start < stop:
                pieces += [text[offset:start], quote, REDACTED, quote]
            elif start >= stop:
                break
            offset = max(offset, end)
        return "".join(pieces) + text[offset:stop]

    def redact_texts(self, texts: list[str], stop: int) -> dict[str, str]:
        """The redacted form of `text[:stop]`, for those of `texts` that it changes."""
        candidates = self.patterns.select_candidates(texts)
        changes = {}
        for text in texts:
            if text in candidates or self.fields.may_match(text):
                redacted = self.redact_text(text, stop=stop)
            else:
                redacted = text[:stop]
            if redacted != text:
                changes[text] = redacted
        return changes
