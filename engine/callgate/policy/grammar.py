"""The keys of a policy, as tables: one flat cerberus schema for each section.

Nesting lives in each key's `meta`, where both `callgate.policy.reader` and the editor schema find it.
Test files and gateway files have tables of their own, made with the same `key`.
"""

from typing import Any

type Section = dict[str, dict[str, Any]]
type Grammar = dict[str, Section]

OTHER = "*"
"""In a section, stands for every key that it does not list. Its value is always a nested section."""

RETRY_CLASSES = ["read_only", "idempotent", "side_effecting"]


def key(types: str, doc: str, **rules: Any) -> dict[str, Any]:
    """One key's cerberus rules. `types` names one or more of `kinds.KINDS`, with spaces between.

    Beside `required`, `allowed`, `empty` and `nullable`, these say what is nested:

    - `section="retry"`: a mapping here is that section;
    - `short="class"`, with `section`: any other value is short for `{class: value}`;
    - `items="rule"`: a list of that section;
    - `values="tool"`: a mapping from free names to that section, or to that kind of value.
    """
    nesting = {name: rules.pop(name) for name in ("section", "short", "items", "values") if name in rules}
    return {"type": types.split(), "meta": {"doc": doc, **nesting}, **rules}


_CONDITIONAL = {
    "when": key("dict", "Applies only if this holds, or cannot be judged.", section="condition"),
    "unless": key("dict", "Does not apply if this surely holds.", section="condition"),
    "mode": key("string", "With shadow, it is audited and changes nothing.", allowed=["enforce", "shadow"]),
}
_RULE = {
    "id": key("name", "A name for the rule, shown in refusals and logs.", required=True),
    **_CONDITIONAL,
    "then": key("string", "Either deny or approve.", allowed=["deny", "approve"], required=True),
    "message": key("string", "What the model is told."),
    "approvers": key("names", "Roles that may approve, in place of the tool's.", empty=False),
}
_LIMIT = {
    "id": key("name", "A name under which its count survives edits to all but per and sum."),
    "max": key("amount", "The most calls, or the largest sum, in a window.", required=True),
    "every": key("duration", "The length of the window, such as 1h.", required=True),
    "per": key("scope", "Who shares it: session, caller (the default), tenant, all, or a path."),
    "sum": key("path", "The number to add up, in place of counting calls."),
    **_CONDITIONAL,
    "then": key("string", "Past the limit: deny (the default) or approve.", allowed=["deny", "approve"]),
}
_SELECTED = {
    "tools": key("names dict", "The tools it applies to; all by default.", section="selector", short="names"),
}

GRAMMAR: Grammar = {
    "policy": {
        "version": key("any", "The version of the policy format, 1."),
        "include": key("strings", "Policies to load with this one, relative to this file."),
        "roles": key("dict", "The roles that exist. Once given, any other is an error.", values="role"),
        "defaults": key("dict", "Tool keys for this file's tools; a tool's own key wins.", section="tool"),
        "tools": key("dict", "The tools that may be called, by name.", values="tool"),
        "rules": key("list", "Rules for several tools.", items="top-level rule"),
        "limits": key("list", "Limits that several tools share.", items="top-level limit"),
        "session": key("dict", "Bounds on each session.", section="session"),
    },
    "role": {"includes": key("names", "Roles whose rights this role has too.")},
    "session": {
        "max_calls": key("count", "Calls in a window, refused ones too; 1000 by default."),
        "every": key("duration", "The window of max_calls; 1h by default."),
        "max_failures": key("count", "Identical failures before a call is a loop; 3 by default."),
        "idle": key("duration", "How long facts last after the last call; 30d by default."),
    },
    "tool": {
        "description": key("string", "What the tool does, for the model."),
        "schema": key("dict", "The arguments' JSON Schema, such as {type: object, properties: {}}."),
        "roles": key("names", 'Who may call it, such as [support]; ["*"] is anyone.'),
        "retry": key(
            "string dict", "One of read_only, idempotent or side_effecting.", section="retry", short="class"
        ),
        "repeat": key("count dict", "Identical runs that a session may make.", section="repeat", short="max"),
        "timeout": key("duration", "From admission to answer, retries included; 30s by default."),
        "concurrency": key("count dict", "Calls in flight at once.", section="concurrency", short="max"),
        "rules": key("list", "When to deny a call, or ask for approval.", items="rule"),
        "limits": key("list", "Rates and budgets.", items="limit"),
        "approvers": key("names dict", "Who may approve its calls.", section="approval", short="roles"),
        "idempotency": key("dict", "What makes two side effects the same one.", section="idempotency"),
        "breaker": key("dict", "Stops calls to a failing backend.", section="breaker"),
        "fallback": key("any", "What a read_only tool answers when it cannot run.", nullable=True),
        "marks": key("names", "Labels that admitting this tool puts on the session."),
        "remember": key("dict", "Paths into args or result, kept as session.NAME.", values="path"),
        "checks": key("list", "Python checks, by registered name.", items="check"),
        "coerce": key("boolean", "Repair, losslessly, a value that fails its schema."),
        "output": key("dict", "What is removed from results.", section="output"),
        "audit": key("dict", "What may be logged.", section="audit"),
    },
    "retry": {
        "class": key(
            "string", "One of read_only, idempotent or side_effecting.", allowed=RETRY_CLASSES, required=True
        ),
        "attempts": key("count", "Tries in all; 3 by default. Not for side effects."),
        "attempt_timeout": key("duration", "The time for one try. Not for side effects."),
        "unknown_for": key("duration", "How long a side effect's unknown outcome blocks it."),
    },
    "repeat": {
        "max": key("count", "Identical runs; 5 by default, or 1 for a side effect."),
        "within": key("duration", "The window; 10m by default."),
        "ignore": key("paths", "Arguments that do not make a call different."),
        "reset": key("boolean", "Whether the count starts again when another call changes state."),
        "then": key(
            "string", "What happens past it; deny by default.", allowed=["deny", "approve", "fallback"]
        ),
    },
    "concurrency": {
        "max": key("count", "The most calls in flight.", required=True),
        "per": key("scope", "Who shares it: session, caller, tenant, all (the default), or a path."),
        "wait": key("delay", "How long run and arun wait for a slot; 2s by default."),
    },
    "approval": {
        "roles": key("names", "Roles that may approve; by default the caller's own human.", empty=False),
        "ttl": key("duration", "How long a request lasts; 15m by default."),
    },
    "idempotency": {
        "key": key("paths", "The values that name the effect, as in [args.id].", required=True, empty=False),
        "ttl": key("duration", "How long a key is kept; 24h by default."),
    },
    "breaker": {
        "failures": key("count", "The number of failures that opens it.", required=True),
        "within": key("duration", "The window for those failures; 1m by default."),
        "cooldown": key("duration", "The wait before one call probes; 30s by default."),
        "per": key("scope", "Who shares it: session, caller, tenant (the default), all, or a path."),
    },
    "check": {
        "use": key("name", "The name that the check is registered under.", required=True),
        "with": key("dict", "Keyword arguments for the check."),
    },
    "output": {
        "redact": key("names", "Fields whose values are hidden."),
        "patterns": key("strings", "Regular expressions whose matches are hidden."),
        "max_size": key("size", "The largest result, in bytes or with a unit, such as 64KB."),
    },
    "audit": {"show": key("paths", "The values that may be logged.")},
    "rule": _RULE,
    "limit": _LIMIT,
    "top-level rule": _RULE | _SELECTED,
    "top-level limit": _LIMIT | _SELECTED,
    "selector": {
        "names": key("names", "Tool names or globs; all by default.", empty=False),
        "retry": key("names", "Only tools of these retry classes.", empty=False),
        "except": key("names", "Tool names or globs to leave out."),
    },
    "condition": {
        "any": key("list", "At least one of these holds.", items="condition", empty=False),
        "all": key("list", "All of these hold.", items="condition", empty=False),
        "not": key("dict", "This does not hold.", section="condition"),
        OTHER: key("dict", "A path and its tests, such as args.amount: {eq: 5}.", section="test"),
    },
    "test": {
        "eq": key("any", "Equals this value.", nullable=True),
        "ne": key("any", "Differs from this value.", nullable=True),
        "in": key("list", "Is one of these values.", empty=False),
        "not_in": key("list", "Is none of these values.", empty=False),
        "gt": key("number", "Is greater than this."),
        "gte": key("number", "Is at least this."),
        "lt": key("number", "Is less than this."),
        "lte": key("number", "Is at most this."),
        "matches": key("string", "Has a match of this regular expression."),
        "starts_with": key("string", "Starts with this text."),
        "ends_with": key("string", "Ends with this text."),
        "has": key("any", "Is a list with this item.", nullable=True),
        "present": key("boolean", "Is there, and not null."),
        "each": key("dict", "Is a list whose items all pass these tests.", section="test"),
        "some": key("dict", "Is a list with an item that passes these tests.", section="test"),
        "same_as": key("path", "Equals the value at this path."),
        "one_of": key("path", "Is an item of the list at this path."),
        "under": key("string strings", "Is a file path inside one of these folders.", empty=False),
        "host_in": key("string strings", "Is a URL on one of these hosts.", empty=False),
        "ignore_case": key("boolean", "The tests beside it ignore case."),
    },
}
