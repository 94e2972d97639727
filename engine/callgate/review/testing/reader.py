"""Finds files of policy tests, and reads them with their policies."""

from collections.abc import Iterator
from pathlib import Path

from callgate.calls import Call, Caller
from callgate.errors import PolicyError
from callgate.policy.documents import read_document
from callgate.policy.files import HIDDEN, TEST_SUFFIXES, beside
from callgate.policy.hints import described, either, quoted, suggestion
from callgate.policy.loader import load_inline, load_policy
from callgate.policy.model import Policy
from callgate.policy.nodes import Map, Seq, plain
from callgate.policy.reader import Fields, Reader
from callgate.review.testing.grammar import GRAMMAR, STEP_KINDS
from callgate.review.testing.suite import Answer, CallStep, PolicyTest, Release, Resolve, Step, Suite, Wait


def find_test_files(path: Path) -> list[Path]:
    """The file itself, or a folder's test files at any depth, less hidden names."""
    return list(_walk(path, set())) if path.is_dir() else [path]


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    visited.add(folder.resolve())  # links can form a cycle
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(HIDDEN):
            continue
        if not entry.is_dir():
            if entry.name.lower().endswith(TEST_SUFFIXES):
                yield entry
        elif entry.resolve() not in visited:
            yield from _walk(entry, visited)


def read_suite(path: Path) -> Suite:
    """Raises PolicyError with every problem in the file and in its policy."""
    return _SuiteReader(path).suite()


class _SuiteReader(Reader):
    def __init__(self, path: Path) -> None:
        super().__init__(GRAMMAR)
        document = read_document(path)
        if isinstance(top := document.root, Map) and "tools" in top and "tests" not in top:
            fix = "name a *.test.yaml file or its folder; a policy alone is judged by callgate check"
            self.report(top, "tools", "this is a policy, not a test file", fix, at_key=True)
            self.finish()
        self.root = self.read_root(document, "test file")
        self.policy = self.load(path)
        self.callers = {
            name: Caller(name, **plain(entry)) for name, entry in self.root.get("callers", {}).items()
        }

    def suite(self) -> Suite:
        tests = tuple(self.test(test) for test in self.root.get("tests", []))
        self.finish()
        assert self.policy is not None
        return Suite(self.policy, tests)

    def load(self, file: Path) -> Policy | None:
        if "policy" in self.root.faulty:
            return None
        written = self.root.get("policy", ".")
        try:
            if isinstance(written, Map):
                return load_inline(written, written.document)
            if (path := beside(file, written)).exists():
                return load_policy(path)
            fix = "write the path from this file's folder"
            self.report(self.root.node, "policy", f"there is no policy at {quoted(written)}", fix)
        except PolicyError as error:
            self.problems += error.problems
        return None

    def test(self, test: Fields) -> PolicyTest:
        name, written = test.get("name", ""), test.get("steps", [])
        steps = (self.step(written, index, f"test:{name}") for index in range(len(written)))
        return PolicyTest(name, tuple(step for step in steps if step is not None))

    def step(self, steps: Seq, index: int, default_session: str) -> Step | None:
        if (kind := self.kind(steps, index)) is None:
            return None
        step = self.read(steps[index], f"{kind} step")
        caller, source = self.actor(step), steps.source(index)
        self.vet_checks(step)
        if step.faulty or caller is None:
            return None
        match kind:
            case "wait":
                return Wait(seconds=step["wait"], source=source)
            case "release":
                return Release(source=source)
            case "resolve":
                return Resolve(happened=step["happened"], expect=step.get("expect", "ok"), source=source)
            case "approve" | "deny":
                return Answer(
                    approve=kind == "approve", by=caller, expect=step.get("expect", "ok"), source=source
                )
        call = Call(
            step["call"],
            plain(step.get("args")),
            session=step.get("session", default_session),
            id=step.get("id"),
            idempotency_key=step.get("key"),
            marks=step.get("marks", ()),
        )
        return CallStep(
            call=call,
            caller=caller,
            expect=step["expect"],
            rule=step.get("rule"),
            received=plain(step.get("received")),
            returns=plain(step.get("returns")),
            checks=dict(step.get("checks", {})),
            times=step.get("times", 1),
            handler=step.get("handler", "ok"),
            source=source,
        )

    def kind(self, steps: Seq, index: int) -> str | None:
        step = steps[index]
        if not isinstance(step, Map):
            fix = "write {call: TOOL, expect: CODE}"
            self.report(steps, index, f"a step must be a mapping, not {described(step)}", fix)
            return None
        kinds = [key for key in step if key in STEP_KINDS]
        if len(kinds) == 1:
            return kinds[0]
        if kinds:
            cause = f"a step cannot be both {quoted(kinds[0])} and {quoted(kinds[1])}"
            self.report(step, kinds[1], cause, "start another step with '- '", at_key=True)
        else:
            self.report(step, None, "a step needs a key that says what it does", f"add {either(STEP_KINDS)}")
        return None

    def actor(self, step: Fields) -> Caller | None:
        if not self.callers:
            return None
        name = step.get("as", next(iter(self.callers)))
        if name not in self.callers:
            self.report(step.node, "as", f"unknown caller {quoted(name)}", suggestion(name, self.callers))
        return self.callers.get(name)

    def vet_checks(self, step: Fields) -> None:
        if self.policy is None or "checks" not in step:
            return
        used = {check.use for tool in self.policy.tools.values() for check in tool.checks}
        for name in step["checks"].keys() - used:
            cause = f"the policy uses no Python check called {quoted(name)}"
            self.report(step["checks"].node, name, cause, suggestion(name, used), at_key=True)
