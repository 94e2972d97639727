"""Tool schemas at load time: vetted, linked into one 2020-12 document, and compiled."""

from callgate.policy.schema.documents import Fault
from callgate.policy.schema.link import Linked, link_schema
from callgate.policy.schema.shape import Shape
from callgate.policy.schema.validator import NEEDS_BACKTRACKING, compile_schema, pattern_fault

__all__ = ["NEEDS_BACKTRACKING", "Fault", "Linked", "Shape", "compile_schema", "link_schema", "pattern_fault"]
