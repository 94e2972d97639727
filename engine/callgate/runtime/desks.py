"""What people attend to: approvals that are waiting, and side effects whose outcome is unknown."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.json import decode

from callgate.admission import approvals, effect_records
from callgate.admission.ticket import Errand
from callgate.calls import Call, Caller
from callgate.runtime.driver import Driver
from callgate.runtime.listings import EVERY_TENANT, PENDING_APPROVALS, UNSETTLED_EFFECTS, iter_pages
from callgate.state.plan import READ, Record, step


class Approval(Struct, frozen=True):
    """`engine.run(approval.call, approval.caller)` runs it once it is granted."""

    id: str
    state: str  # pending, granted or denied
    call: Call
    caller: Caller
    reasons: tuple[str, ...]
    approvers: tuple[tuple[str, ...] | None, ...]  # for each reason, the roles; None: the caller's own human
    asked_at: float
    expires_at: float

    @property
    def tenant(self) -> str | None:
        return self.caller.tenant

    def is_for(self, by: Caller) -> bool:
        """Whether this person may approve or deny it."""
        answers = (approvals.may_answer(by, self.caller.id, roles) for roles in self.approvers)
        return by.tenant == self.tenant and any(answers)


class UnknownEffect(Struct, frozen=True):
    id: str
    call: Call
    caller: Caller  # its id and tenant
    started_at: float
    running: bool  # its handler has overrun but lives, so it cannot be resolved

    @property
    def tenant(self) -> str | None:
        return self.caller.tenant


def _build_approval(record: Record) -> Approval:
    value = record.value
    return Approval(
        value["id"],
        value["state"],
        Call(value["tool"], decode(value["arguments"]), **value["call"]),
        Caller(**value["caller"]),
        tuple(reason["text"] for reason in value["reasons"]),
        tuple(reason["roles"] and tuple(reason["roles"]) for reason in value["reasons"]),
        value["at"],
        record.expires,
    )


class Approvals:
    """`approve` and `deny` raise `ApprovalError` for anyone but an approver of the call's tenant."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def pending(self, tenant: str | None = EVERY_TENANT) -> list[Approval]:
        """Oldest first."""
        return list(self.iter_pending(tenant))

    def iter_pending(self, tenant: str | None = EVERY_TENANT) -> Iterator[Approval]:
        """Like `pending`, but reads each page from the store only when it is reached."""
        for page in iter_pages(self._driver, PENDING_APPROVALS, tenant):
            yield from map(_build_approval, page)

    def get(self, id: str) -> Approval | None:
        """In any state; None once it is used or has expired."""
        errand = Errand()
        records = self._driver.drive(approvals.find(errand, id), errand).records
        return next(map(_build_approval, records.values()), None)

    def approve(self, id: str, by: Caller) -> None:
        self._decide(id, by, agree=True)

    def deny(self, id: str, by: Caller) -> None:
        self._decide(id, by, agree=False)

    def _decide(self, id: str, by: Caller, agree: bool) -> None:
        errand = Errand()
        approval = self._driver.drive(approvals.decide(errand, id, by, agree), errand)
        fields = {
            "tenant": by.tenant,
            "caller": approval["caller"]["id"],
            "session": approval["call"]["session"],
            "tool": approval["tool"],
            "call_id": approval["call"]["id"],
            "run_id": approval["ticket"],
            "approval_id": id,
            "code": "approved" if agree else "denied",
            "state": approval["state"],
            "by": by.id,
        }
        self._driver.audit.event("approval", fields)


class Effects:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def unknown(self, tenant: str | None = EVERY_TENANT) -> list[UnknownEffect]:
        """Oldest first."""
        return list(self.iter_unknown(tenant))

    def iter_unknown(self, tenant: str | None = EVERY_TENANT) -> Iterator[UnknownEffect]:
        """Like `unknown`, but reads each page from the store only when it is reached."""
        for page in filter(None, iter_pages(self._driver, UNSETTLED_EFFECTS, tenant)):
            addresses = [effect_records.get_lock_address(record.value) for record in page]
            reply = self._driver.apply([step(READ, *address) for address in addresses])
            for record, address in zip(page, addresses, strict=True):
                lock, value = reply.records.get(address), record.value
                if (
                    lock
                    and lock.version == record.version
                    and effect_records.state_of(lock, reply.now) == effect_records.UNKNOWN
                ):
                    yield UnknownEffect(
                        value["id"],
                        Call(value["tool"], decode(value["arguments"]), value["session"]),
                        Caller(value["caller"], tenant=value["tenant"]),
                        value["at"],
                        effect_records.is_leased(lock, reply.now),
                    )

    def resolve(self, id: str, happened: bool, by: Caller | str | None = None) -> None:
        """Records what a person found out. A `Caller` may resolve only their own tenant's."""
        if not isinstance(happened, bool):
            raise TypeError("happened must be True or False")
        errand = Errand(str(id))
        flow = effect_records.resolve(errand, happened, by if isinstance(by, Caller) else None)
        effect = self._driver.drive(flow, errand)
        fields = {name: effect[name] for name in ("tenant", "caller", "session", "tool")}
        fields |= {"run_id": id, "code": "happened" if happened else "did_not_happen"}
        self._driver.audit.event("resolve", fields | {"by": by.id if isinstance(by, Caller) else by})
