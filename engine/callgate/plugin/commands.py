"""What a plugin needs for a verb of its own: files read as policies are, and the same console manners."""

from callgate.cli.console import EXISTING_PATH, CouldNotRun, say
from callgate.cli.options import attr_option
from callgate.policy.documents import read_document
from callgate.policy.grammar import Grammar, key
from callgate.policy.nodes import plain
from callgate.policy.reader import Fields, Reader

__all__ = [
    "EXISTING_PATH",
    "CouldNotRun",
    "Fields",
    "Grammar",
    "Reader",
    "attr_option",
    "key",
    "plain",
    "read_document",
    "say",
]
