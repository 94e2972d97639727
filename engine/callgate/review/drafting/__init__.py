"""Drafts a starter policy from tool definitions.

definitions, notes = read_definitions(data)     # or build each Definition yourself
draft = draft_policy(definitions, roles=["support"], notes=notes)
write_files(draft.files, Path("policy"))
"""

from callgate.review.drafting.definitions import Definition, DraftError, Note
from callgate.review.drafting.example import example_files
from callgate.review.drafting.files import POLICY_FILE, write_files
from callgate.review.drafting.openapi import GATEWAY_FILE, draft_openapi, read_openapi, variables_in
from callgate.review.drafting.policy import Draft, declared_roles, draft_policy
from callgate.review.drafting.sources import MAX_SOURCE_BYTES, read_definitions

__all__ = [
    "GATEWAY_FILE",
    "MAX_SOURCE_BYTES",
    "POLICY_FILE",
    "Definition",
    "Draft",
    "DraftError",
    "Note",
    "declared_roles",
    "draft_openapi",
    "draft_policy",
    "example_files",
    "read_definitions",
    "read_openapi",
    "variables_in",
    "write_files",
]
