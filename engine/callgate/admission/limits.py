"""Rates and sums over a moving window."""

from collections.abc import Iterable
from decimal import ROUND_CEILING, Context, Decimal
from math import ceil
from typing import Any

from callgate.admission.ticket import (
    Feature,
    Settlement,
    Ticket,
    Unjudgeable,
    get_key_documents,
    get_value_scope,
    required,
    scope_reader,
)
from callgate.calls import Verdict
from callgate.checks.conditions import compile_passes
from callgate.checks.refusal import Reason, Refusal, duration, try_again
from callgate.policy.model import Limit
from callgate.policy.paths import ValuePath
from callgate.state.plan import CHECK, DROP, TAKE, UNLIMITED, Address, Plan, Reply, Step, step

# Sums are whole numbers of this fraction, so money adds up exactly. Stored state depends on it.
_PLACES = 15
_UNIT: int = 10**_PLACES
_HEAVIEST = _UNIT * _UNIT + 1  # more than any limit's max
_EXACT = Context(prec=400, rounding=ROUND_CEILING)


def _weight(amount: int | float) -> int:
    if isinstance(amount, int):
        return amount * _UNIT
    return int(Decimal(repr(amount)).scaleb(_PLACES, _EXACT).to_integral_value(ROUND_CEILING))


def get_group_prefix(limit: Limit) -> str:
    """Windows of one length expire alike, so they share a group."""
    return f"limits:{float(limit.every)}:"


def describe(limit: Limit) -> str:
    what = f"{limit.max} on {limit.sum}" if limit.sum else f"{limit.max} call{'s' * (limit.max != 1)}"
    return f"{what} in {duration(limit.every)}" + ("" if limit.per == "all" else f" per {limit.per}")


class Budget(Feature):
    def __init__(self, limit: Limit) -> None:
        self.limit = limit
        self.label = f"limit of {describe(limit)}"
        self.source = limit.source
        self._window = ("limits:id:", limit.id_key) if limit.id_key else (get_group_prefix(limit), limit.key)
        self._scope = scope_reader(self, limit.per)
        self._has_one_window = limit.id_key is None and isinstance(limit.per, str)
        self._cap = _weight(limit.max) if limit.sum else limit.max
        self._exempt = compile_passes(limit.when, limit.unless) if limit.when or limit.unless else None
        text = f"This call would exceed the {self.label}."
        self._reason = Reason(self.label, f"limit {limit.key} {limit.max}", text, limit.source)

    def claim(self, ticket: Ticket, plan: Plan) -> None:
        limit = self.limit
        document = ticket.gate.chain.shadow_document(ticket.document) if limit.shadow else ticket.document
        if self._exempt and self._exempt(document):
            return
        weight = self._amount(limit.sum, document) if limit.sum else 1
        cap = UNLIMITED if ticket.waived and self._reason in ticket.waived else self._cap
        if self._has_one_window:
            # A session's own limits end with it.
            group = ticket.steady if limit.per == "session" else self._window[0] + self._scope(ticket)
            plan.append((TAKE, group, limit.key, limit.every, cap, weight, self))
            return
        # Besides its own window, those that may hold spending from before an edit.
        windows = [(TAKE, *self._window, cap)]
        origin = ticket.book.limit_origins.get(limit.id_key)
        if origin and ticket.book.clock() < origin.expires:
            if origin.shared_every is None:
                windows.append((TAKE, origin.prefix, origin.key, cap))
            else:  # another limit writes it, and it may span several of this one's windows
                windows.append(
                    (CHECK, origin.prefix, origin.key, cap * ceil(origin.shared_every / limit.every))
                )
        for scope in self._get_scopes(ticket, document):
            for op, prefix, key, capacity in windows:
                group = ticket.steady if limit.per == "session" else prefix + scope
                plan.append((op, group, key, limit.every, capacity, weight, self))

    def _get_scopes(self, ticket: Ticket, document: dict[str, Any]) -> set[str]:
        per = self.limit.per
        if isinstance(per, str):
            return {self._scope(ticket)}
        return {get_value_scope(self, per, ticket, each) for each in get_key_documents(ticket, document)}

    def _amount(self, path: ValuePath, document: dict[str, Any]) -> int:
        value = required(self, path, document)
        amounts = value if path.is_list else [value]
        if any(type(amount) not in (int, float) or amount < 0 for amount in amounts):
            raise Unjudgeable(self, path, "a number that is not negative")
        return min(sum(map(_weight, amounts)), _HEAVIEST)

    def blocked(self, ticket: Ticket, step: Step, reply: Reply) -> Iterable[Plan]:
        if self.limit.then == "approve":
            ticket.waived += (self._reason,)
        else:
            code = "budget_exhausted" if self.limit.sum else "rate_limited"
            message = f"{self._reason.text} {try_again(reply.wait)}"
            ticket.refusal = Refusal(code, message, self.label, self.source, None, reply.wait)
        return ()


class ShadowBudget(Budget):
    """It notes what it would have done, and stops nothing."""

    def __init__(self, limit: Limit) -> None:
        super().__init__(limit)
        self._shadowed = Verdict(self.label, "shadow", limit.source, f"would {limit.then}")

    def claim(self, ticket: Ticket, plan: Plan) -> None:
        try:
            if self._shadowed not in ticket.shadowed:
                super().claim(ticket, plan)
        except Unjudgeable:
            ticket.shadowed += (self._shadowed,)

    def blocked(self, ticket: Ticket, step: Step, reply: Reply) -> Iterable[Plan]:
        ticket.shadowed += (self._shadowed,)
        return ()


def spent(plan: Plan, *, rates: bool) -> list[Address]:
    """The sums that an admitted call added to, and if asked, the rates."""
    return [s[1:3] for s in plan if isinstance(s[6], Budget) and (rates or s[6].limit.sum)]


def give_back(settlement: Settlement, plan: Plan) -> None:
    """For a call of which nothing came. It still counts in rates, unless it never started."""
    held = spent(settlement.ticket.plan, rates=not settlement.ending.started)
    plan += [step(DROP, *address) for address in held]
