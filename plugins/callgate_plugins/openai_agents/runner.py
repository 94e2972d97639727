"""A protected agent's run gets the gate's run config, which the SDK lets no agent set for itself."""

from typing import Any

from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner
from agents.run_config import _coerce_run_config


class _Configuring(AgentRunner):
    """Passes every run on to the runner that was there before. Other agents' runs are untouched."""

    def __init__(self, runner: AgentRunner) -> None:
        self._runner = runner

    async def run(self, starting_agent: Any, input: Any, **options: Any) -> Any:
        return await self._runner.run(starting_agent, input, **_configured(starting_agent, options))

    def run_sync(self, starting_agent: Any, input: Any, **options: Any) -> Any:
        return self._runner.run_sync(starting_agent, input, **_configured(starting_agent, options))

    def run_streamed(self, starting_agent: Any, input: Any, **options: Any) -> Any:
        return self._runner.run_streamed(starting_agent, input, **_configured(starting_agent, options))


def _configured(agent: Any, options: dict[str, Any]) -> dict[str, Any]:
    if (gate := getattr(agent, "_callgate", None)) is None:
        return options
    given = options.get("run_config")
    return options | {"run_config": gate.run_config(None if given is None else _coerce_run_config(given))}


def configure_runs() -> None:
    if not isinstance(runner := get_default_agent_runner(), _Configuring):
        set_default_agent_runner(_Configuring(runner))
