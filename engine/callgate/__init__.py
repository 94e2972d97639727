"""A policy engine for LLM tool calls."""

from callgate.calls import Call, Caller, Result, Verdict
from callgate.engine import Engine, ToolDefinition
from callgate.errors import (
    ApprovalError,
    EffectError,
    PolicyError,
    StoreError,
    ToolError,
    TransientError,
)
from callgate.runtime.attempt import Running, current
from callgate.runtime.decision import Decision
from callgate.runtime.desks import Approval, UnknownEffect

__all__ = [
    "Approval",
    "ApprovalError",
    "Call",
    "Caller",
    "Decision",
    "EffectError",
    "Engine",
    "PolicyError",
    "Result",
    "Running",
    "StoreError",
    "ToolDefinition",
    "ToolError",
    "TransientError",
    "UnknownEffect",
    "Verdict",
    "current",
]
