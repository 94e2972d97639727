"""Asking for approval through `interrupt`.

LangGraph restarts a paused task and hands its interrupts their answers by position. Whether callgate would
ask again depends on the store, which may have changed: an approver has answered, or a request has expired.
So each question is noted in the task's checkpointed list of answers, just ahead of its own answer. A restart
reads on to the last note. That ties the answer to one approval, and leaves a tool's own answers to the tool.

An answer without an interrupt's id stays in the checkpoint, and is offered again to a later question if the
graph goes on without a new one. Where a yes may linger like that, only an answer by id is taken.
"""

import logging
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import interrupt

from callgate import Approval

# LangGraph has no public names for these.
CHECKPOINTER, _SCRATCHPAD, _SENT = "__pregel_checkpointer", "__pregel_scratchpad", "__pregel_push"
_ANSWERS_BY_ID, _READ, _SENDS = "__pregel_resume_map", "__pregel_read", "__pregel_tasks"

_NOTE, _ALONE = "callgate_asked", "__callgate_alone"
_log = logging.getLogger("callgate.langchain")


def alone(config: RunnableConfig) -> RunnableConfig:
    """Says that this task runs one call."""
    settings = config["configurable"]
    return {**config, "configurable": {**settings, _ALONE: settings[_SCRATCHPAD]}}


def can_pause(request: ToolCallRequest) -> bool:
    """Not in a task that runs several calls: resuming it would run the finished ones again."""
    settings = request.runtime.config["configurable"]
    if not settings.get(CHECKPOINTER):
        return False
    if settings.get(_ALONE) is settings[_SCRATCHPAD] or _was_sent_alone(request) or _was_made_alone(request):
        return True
    _log.warning("a ToolNode with several calls cannot pause for approval: use CallgateMiddleware.tool_node")
    return False


def _was_sent_alone(request: ToolCallRequest) -> bool:
    config = request.runtime.config
    kind, place, *_ = config["metadata"]["langgraph_path"]
    if kind != _SENT or not isinstance(place, int):
        return False
    match config["configurable"][_READ](_SENDS, False)[place].arg:
        case [{"type": "tool_call"}] | {"type": "tool_call"} | {"tool_call": _}:
            return True
    return False


def _was_made_alone(request: ToolCallRequest) -> bool:
    state = request.state
    fields = (
        [state] if isinstance(state, list) else (state if isinstance(state, dict) else vars(state)).values()
    )
    for messages in fields:
        for message in reversed(messages) if isinstance(messages, list) else ():
            if isinstance(message, AIMessage) and request.tool_call in message.tool_calls:
                return len(message.tool_calls) == 1
    return False


def ask(request: ToolCallRequest, approval: Approval) -> None:
    """Raises LangGraph's interrupt."""
    settings = request.runtime.config["configurable"]
    scratchpad, last = settings[_SCRATCHPAD], _last_note(request)
    lingering = scratchpad.get_null_resume(False)  # in this checkpoint or a parent's, even if it is used
    scratchpad.get_null_resume(True)  # it was given before this question, so is no answer to it
    if last and last[_NOTE]["approval_id"] == approval.id:
        needs_id = last[_NOTE]["needs_id"]
    else:
        needs_id = lingering is True
    question = {
        "type": "callgate_approval",
        "approval_id": approval.id,
        "tool_call_id": request.tool_call["id"],
        "tool": approval.call.name,
        "arguments": approval.call.arguments,
        "reasons": list(approval.reasons),
        "approvers": [roles and list(roles) for roles in approval.approvers],
        "needs_id": needs_id,
    }
    scratchpad.resume.append({_NOTE: question})
    _answer_to(scratchpad.resume[-1])


def last_answer(request: ToolCallRequest) -> tuple[str, bool] | None:
    """The approval last asked about for this call, and whether the answer was yes."""
    note = _last_note(request)
    if note is None:
        return None
    settings = request.runtime.config["configurable"]
    scratchpad = settings[_SCRATCHPAD]
    if settings.get(_ANSWERS_BY_ID):
        scratchpad.get_null_resume(True)  # left from an earlier resume, and not for the tool either
    unanswered = scratchpad.resume[-1] is note
    if unanswered and note[_NOTE]["needs_id"] and scratchpad.get_null_resume(True) is not None:
        _log.warning("this approval must be answered by id: Command(resume={interrupt.id: True})")
    return note[_NOTE]["approval_id"], _answer_to(note) is True


def _last_note(request: ToolCallRequest) -> dict[str, Any] | None:
    scratchpad = request.runtime.config["configurable"].get(_SCRATCHPAD)
    answers = scratchpad.resume if scratchpad else ()
    notes = (note for note in reversed(answers) if isinstance(note, dict) and _NOTE in note)
    return next((note for note in notes if note[_NOTE]["tool_call_id"] == request.tool_call["id"]), None)


def _answer_to(note: dict[str, Any]) -> Any:
    while interrupt(note[_NOTE]) is not note:
        pass
    return interrupt(note[_NOTE])
