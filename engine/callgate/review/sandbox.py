"""An engine for trying a policy out: state in memory, no log, and stand-ins for Python checks."""

from collections.abc import Callable, Mapping
from typing import Any

from callgate.checks.python import installed_check
from callgate.engine import Engine
from callgate.errors import PolicyError, Problem, Source
from callgate.policy.model import Policy


class Sandbox:
    def __init__(self, policy: Policy) -> None:
        self.checks = {check.use: check.source for tool in policy.tools.values() for check in tool.checks}
        self.answer({})
        stand_ins = {name: self._stand_in(name) for name in self.checks}
        self.engine = Engine(policy, store="memory://", checks=stand_ins, audit=False)

    def answer(self, answers: Mapping[str, bool]) -> None:
        """From now on these Python checks give these answers, and the others run if they are installed."""
        self._answers = answers
        self.unanswered: str | None = None  # a check that a call has since reached, and that had no answer

    def absent_checks(self) -> dict[str, Source]:
        """Raises PolicyError for a check that is installed and broken."""
        absent = {}
        for name, source in self.checks.items():
            try:
                if installed_check(name) is None:
                    absent[name] = source
            except Exception as error:
                cause = f"the Python check {name!r} cannot be imported: {error!r}"
                raise PolicyError([Problem(source, cause)]) from error
        return absent

    def _stand_in(self, name: str) -> Callable[..., Any]:
        def check(*call: Any, **options: Any) -> Any:
            if name in self._answers:
                return self._answers[name]
            if installed := installed_check(name):
                return installed(*call, **options)
            self.unanswered = name
            return False

        return check
