"""Plans that renew the claims of a call whose handler is still running.

A renewal may reach the store after the call's settlement. So the settlement of a call that has been renewed
writes a fence record, and a renewal first expects that there is none.
"""

from callgate.admission import effect_records
from callgate.admission.ticket import Ending, Ticket
from callgate.state.plan import Plan, Step, add, expect, put

_GROUP = "fences"
_FENCE_TTL = 120  # seconds; far longer than a store may take over a request


def _get_overrun_fence(ticket: Ticket) -> str:
    return f"overrun:{ticket.id}"


def build_fence(ticket: Ticket, ending: Ending) -> Step:
    return put(_GROUP, _get_overrun_fence(ticket) if ending.running else ticket.id, _FENCE_TTL, "set", None)


def build_renewal(ticket: Ticket, seconds_left: float, *, reclaim: bool = False) -> Plan:
    """Return a plan that holds the claims for the `seconds_left` of the timeout, plus the grace period.

    If the side effect's claim is gone, it fails at a step that `ticket` owns; `reclaim` takes it again.
    """
    lease, plan = seconds_left + ticket.grace, [expect(_GROUP, ticket.id, None)]
    if seconds_left:
        plan.append(expect(_GROUP, _get_overrun_fence(ticket), None))
    plan.append(add(ticket.slot[1], ticket.slot[2], lease))
    if ticket.effect and not ticket.spare:
        state = effect_records.RUNNING if seconds_left else effect_records.UNKNOWN
        if reclaim:
            plan += effect_records.build_reclaim(ticket.effect, state, lease)
        else:
            plan += effect_records.build_extension(ticket.effect, state, lease, owner=ticket)
    return plan
