"""Which calls are the same action: reworded ones, other spellings, and across an edit to the key."""

import pytest

from callgate import Call, Caller, ToolError
from support import ANN, BOB, ZED, code, play, write_policy

MAIL_POLICY = """
    tools:
      mail:
        retry: side_effecting
        timeout: 5s
        schema:
          type: object
          properties:
            to: {type: string}
            body: {type: string}
            internalNotes: {type: array, items: {type: string}}
            reason: {enum: [late, lost]}
            parts:
              type: array
              items: {type: object, properties: {id: {type: integer}, text: {type: string}}}
      post: {retry: side_effecting}
"""
MAIL = {"to": "kim", "body": "Sent.", "reason": "late", "parts": [{"id": 1, "text": "a"}]}
UUID = "abcdef01-0000-4000-8000-00000000000a"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"body": "It is sent!"}, "outcome_unknown"),
        ({"internalNotes": ["second try"]}, "outcome_unknown"),
        ({"parts": [{"id": 1, "text": "b"}]}, "outcome_unknown"),
        ({"parts": [{"id": 1}], "body": ""}, "outcome_unknown"),
        ({"to": "lee"}, "ok"),
        ({"reason": "lost"}, "ok"),
        ({"parts": [{"id": 2, "text": "a"}]}, "ok"),
    ],
)
def test_an_unknown_outcome_blocks_calls_that_differ_only_in_free_text(load, changes, expected):
    engine = load(MAIL_POLICY)
    play(engine, "mail", MAIL, session="s", raises=TimeoutError())
    assert code(engine, "mail", MAIL | changes, session="s") == expected


def test_free_text_is_recognised_in_an_open_schema(load):
    engine = load(MAIL_POLICY)
    play(engine, "post", {"channel": 1}, raises=TimeoutError())
    assert code(engine, "post", {"channel": 1, "message": "again"}) == "outcome_unknown"
    assert code(engine, "post", {"channel": 1, "message_id": "7"}) == "ok"


@pytest.mark.parametrize("happened", [True, False])
def test_rewording_is_blocked_only_in_that_session_until_resolved(load, happened):
    engine, reworded = load(MAIL_POLICY), MAIL | {"body": "Other."}
    play(engine, "mail", MAIL, session="s", raises=TimeoutError())
    assert code(engine, "mail", reworded, session="other") == "ok"
    assert code(engine, "mail", reworded, BOB, session="s") == "ok"
    engine.effects.resolve(engine.effects.unknown()[0].id, happened)
    assert code(engine, "mail", reworded, session="s") == "ok"


def test_other_messages_run_beside_a_running_one_but_not_a_lapsed_one(load, clock):
    engine = load(MAIL_POLICY)
    running = engine.evaluate(Call("mail", MAIL), ANN)
    assert code(engine, "mail", MAIL | {"body": "Second."}) == "ok"
    clock.now += 5
    assert code(engine, "mail", MAIL | {"body": "Third."}) == "outcome_unknown"
    running.succeed()
    assert code(engine, "mail", MAIL | {"body": "Third."}) == "ok"


@pytest.mark.parametrize(
    ("schema", "first", "second", "expected"),
    [
        ("{type: string, format: uuid}", UUID, UUID.upper(), "replayed"),
        ("{type: string, format: uuid}", UUID.upper(), UUID.title(), "replayed"),
        ("{anyOf: [{type: string, format: uuid}, {type: 'null'}]}", UUID, UUID.upper(), "replayed"),
        ("{type: array, items: {type: string, format: uuid}}", [UUID.upper()], [UUID], "replayed"),
        ("{type: string, format: email}", "kim@A.example", "kim@a.EXAMPLE", "replayed"),
        ("{type: string, format: email}", "kim@a.example", "Kim@a.example", "ok"),
        ("{type: string, anyOf: [{format: uuid}, {format: email}]}", UUID, UUID.upper(), "replayed"),
        ("{type: string, anyOf: [{format: uuid}, {maxLength: 3}]}", "abc", "ABC", "ok"),
        ("{type: string}", UUID, UUID.upper(), "ok"),
    ],
)
def test_case_is_ignored_only_where_the_format_ignores_it(load, schema, first, second, expected):
    engine = load(f"""
        x-schema: &schema {{type: object, properties: {{id: {schema}, n: {{type: integer}}}}}}
        tools:
          keyed: {{retry: side_effecting, schema: *schema, idempotency: {{key: [args.id]}}}}
          keyless: {{retry: side_effecting, schema: *schema}}
          limited: {{schema: *schema, limits: [{{max: 1, every: 1h, per: args.id}}]}}
          slot: {{schema: *schema, concurrency: {{max: 1, per: args.id}}}}
    """)
    with engine.evaluate(Call("slot", {"id": first}), ANN) as decision:
        assert decision.arguments == {"id": first}
        for name in ("keyed", "keyless", "limited"):
            assert code(engine, name, {"id": first}, returns=1) == "ok"
        codes = [code(engine, name, {"id": second}) for name in ("keyed", "keyless", "limited", "slot")]
    refusals = ["replayed", "duplicate_call", "rate_limited", "concurrency_limit"]
    assert codes == (["ok"] * 4 if expected == "ok" else refusals)


def build_keyed_policy(key):
    return f"tools: {{pay: {{retry: side_effecting, idempotency: {{key: [{key}], ttl: 1h}}}}}}"


KEYS = ["args.order", "args.order, args.amount", "args.amount", "caller.id, args.order"]
PAYMENT = {"order": "A", "amount": 40}


@pytest.mark.parametrize(("old", "new"), [(old, new) for old in KEYS for new in KEYS if old != new])
def test_the_identical_call_does_not_run_again_after_an_edit_to_the_key(load, tmp_path, clock, old, new):
    engine = load(build_keyed_policy(old))
    play(engine, "pay", PAYMENT, session="first", returns="paid")
    write_policy(tmp_path / "policy.yaml", build_keyed_policy(new))
    engine.reload()
    clock.now += 3599
    replay = play(engine, "pay", PAYMENT, session="second")
    assert (replay.code, replay.value) == ("replayed", "paid")
    assert code(engine, "pay", PAYMENT, ZED) == "ok"
    clock.now += 1
    assert code(engine, "pay", PAYMENT, session="third") == "ok"


def test_an_unknown_outcome_blocks_the_tenant_after_an_edit_to_the_key(load, tmp_path):
    engine = load(build_keyed_policy(KEYS[0]))
    play(engine, "pay", PAYMENT, raises=TimeoutError())
    write_policy(tmp_path / "policy.yaml", build_keyed_policy(KEYS[1]))
    engine.reload()
    assert code(engine, "pay", PAYMENT, BOB) == "outcome_unknown"


def test_equal_arguments_with_other_keys_are_other_actions(load):
    engine = load(build_keyed_policy("caller.desk, args.order"))
    desks = [Caller("ann", ["agent"], "acme", {"desk": desk}) for desk in (1, 2, 2)]
    codes = [
        code(engine, "pay", PAYMENT, caller, session=str(n), returns=1) for n, caller in enumerate(desks)
    ]
    assert codes == ["ok", "ok", "replayed"]


def test_a_failure_frees_every_lock(load, tmp_path):
    engine = load(build_keyed_policy(KEYS[0]))
    play(engine, "pay", PAYMENT, raises=ToolError())
    write_policy(tmp_path / "policy.yaml", build_keyed_policy(KEYS[1]))
    engine.reload()
    assert code(engine, "pay", PAYMENT) == "ok"


@pytest.mark.parametrize("defaults", [("", "default: 1"), ("default: 1", "")])
def test_a_key_still_replays_after_an_edit_to_a_default(load, tmp_path, defaults):
    template = """
        tools:
          pay:
            retry: side_effecting
            idempotency: {key: [args.order]}
            schema: {type: object, properties: {order: {}, n: {%s}}}
    """
    engine = load(template % defaults[0])
    play(engine, "pay", {"order": 1, "n": 1}, returns="paid")
    write_policy(tmp_path / "policy.yaml", template % defaults[1])
    engine.reload()
    assert code(engine, "pay", {"order": 1, "n": 1}, session="new") == "replayed"


@pytest.mark.parametrize(
    ("name", "is_free_text"),
    [
        *[(name, True) for name in ("body_plain", "HTMLBody", "textbody", "message_en", "titleFr", "reply")],
        *[
            (name, False)
            for name in ("messageId", "message_ts", "reply_to", "content_type", "context", "noted")
        ],
    ],
)
def test_free_text_goes_by_name(load, name, is_free_text):
    engine = load(MAIL_POLICY)
    play(engine, "post", {"options": {name: "a"}}, raises=TimeoutError())
    assert code(engine, "post", {}) == ("outcome_unknown" if is_free_text else "ok")


@pytest.mark.parametrize("ignored", [("", "args.amount"), ("args.amount", "")])
def test_the_identical_call_replays_after_an_edit_to_both_key_and_ignore(load, tmp_path, ignored):
    old, new = (
        build_keyed_policy(key).replace("retry:", f"repeat: {{ignore: [{paths}]}}, retry:")
        for key, paths in zip(("args.order", "args.order, caller.id"), ignored, strict=True)
    )
    engine = load(old)
    play(engine, "pay", PAYMENT, returns="paid")
    write_policy(tmp_path / "policy.yaml", new)
    engine.reload()
    assert code(engine, "pay", PAYMENT, session="new") == "replayed"
