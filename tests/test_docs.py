"""The manual is true: what it shows runs, its links lead somewhere, and its references are complete.

A page's blocks run in order, in a folder that has a clone's `policies` and `examples`. A block is saved
under the name that its first line's comment gives, or that the text before it gives with "this as `NAME`".
"""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sysconfig
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest
import yaml
from click.testing import CliRunner
from markdown_it import MarkdownIt

import callgate
from callgate import Call, Caller, Engine, plugin
from callgate.cli import main
from callgate.plugin import commands
from callgate.policy.grammar import GRAMMAR, OTHER
from callgate.review.testing.grammar import CODES
from callgate.review.testing.grammar import GRAMMAR as TEST_GRAMMAR
from callgate_plugins.gateway.config.grammar import GRAMMAR as GATEWAY_GRAMMAR
from callgate_plugins.gateway.config.reader import read_settings

ROOT = Path(__file__).resolve().parents[1]
PAGES = ["README.md", *sorted(page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md"))]

# A block with a line that starts so is not run. The options of its `callgate` commands are still checked.
NOT_RUN = {
    "make ": "builds a virtual environment",
    "pip install": "needs a package index",
    r"\S*python benchmarks/": "is a long measurement",
    "python examples/storm/": "takes 20 s; test_storm.py runs a short one",
    "callgate serve --policy": "serves until it is stopped; tests/gateway starts real ones",
    "curl ": "needs a gateway on a fixed port; tests/gateway starts real ones",
    "metrics.set_meter_provider": "is process-wide; tests/hosts/test_otel.py runs it in its own process",
    "redis://HOST": "shows the forms of a URL",
    "maxmemory-policy": "is Redis's own configuration",
    "ACL SETUSER": "is Redis's own command",
}

FINDINGS = ("callgate check slip.yaml", "callgate eval", "callgate replay")  # these are shown exiting with 1

PRINTS = {
    "docs/audit.md": ["ok 3", "repeats: model 1, redelivery 1"],
    "docs/hosts/openai_agents.md": ["Refunded."],
    "docs/hosts/providers.md": ["lookup_order ok"],
    "docs/testing.md": ["2 passed, 0 failed"],
}


def text_of(*pages):
    return "\n".join((ROOT / page).read_text(encoding="utf-8") for page in pages)


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(text_of(page))


def blocks_of(page):
    """Each block, with the name of the file that it stands for."""
    before = ""
    for token in tokens_of(page):
        if token.type in ("fence", "code_block"):
            named = re.match(r"# (\S+\.yaml)\n", token.content) or re.search(r"this\s+as\s+`(\S+)`", before)
            yield token, named and named[1]
        before = token.content if token.type == "inline" else before if token.nesting else ""


def links_of(page):
    """Each link within the project, as a path from its root and an anchor."""
    for token in tokens_of(page):
        for child in token.children or ():
            url = urlsplit(child.attrs.get("href") or child.attrs.get("src") or "")
            if not url.scheme and (url.path or url.fragment):
                target = (ROOT / page).parent / unquote(url.path) if url.path else ROOT / page
                yield target.resolve().relative_to(ROOT).as_posix(), url.fragment


def anchors_of(page):
    tokens = tokens_of(page)
    titles = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def unmentioned(names, *pages):
    """Those that no `code span` of these pages has as a word."""
    children = [child for page in pages for token in tokens_of(page) for child in token.children or ()]
    spans = " ".join(child.content for child in children if child.type == "code_inline")
    return set(names) - set(re.findall(r"[\w-]+", spans))


def command_for(words):
    command, words = main, list(words)
    while isinstance(command, click.Group):
        command = command.get_command(click.Context(command), words.pop(0))
    return command, words


def check_options(words):
    command, rest = command_for(words)
    command.make_parser(click.Context(command)).parse_args(rest)


def run_callgate(*words, status=0):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output.replace("\\", "/") if os.name == "nt" else result.output


def words_of(line):
    program, *words = shlex.split(os.path.expandvars(line), comments=True)
    assert program == "callgate", f"make this runnable, or add it to NOT_RUN: {line}"
    return words


def run_shell(script):
    for line in script.splitlines():
        command, _, target = line.partition(" > ")
        output = run_callgate(*words_of(command))
        print(output)
        if target:
            Path(target).write_text(output, encoding="utf-8")


def run_console(session):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.M) or [("", "")]:
        output = run_callgate(*words_of(command), status=int(command.startswith(FINDINGS)))
        pattern = ".*".join(map(re.escape, shown.split("[...]")))
        assert re.fullmatch(pattern, output), output


def load_yaml(path, monkeypatch):
    text = path.read_text(encoding="utf-8")
    match yaml.safe_load(text):
        case {"tests": _}:
            print(run_callgate("test", str(path)))
        case {"version": _, "policy": _}:
            for name in re.findall(r"\$([A-Z_]+)", text):
                monkeypatch.setenv(name, name.ljust(32, "x"))
            read_settings(path)
        case {"version": _}:
            run_callgate("check", "--strict", str(path))
        case {"openapi": _}:
            run_callgate("init", "--from", str(path), "--out", "from-openapi")
        case {"jobs": {"policy": {"steps": [*_, step]}}}:
            assert set(step["with"]) <= set(yaml.safe_load(text_of("action.yml"))["inputs"])
        case {"repos": [{"hooks": hooks}]}:
            entries = {
                hook["id"]: hook["entry"] for hook in yaml.safe_load(text_of(".pre-commit-hooks.yaml"))
            }
            commit_the_policies()
            for hook in hooks:
                run_callgate(*words_of(entries[hook["id"]]), *hook["args"])
        case None:
            assert json.loads(Path(text.partition("$schema=")[2].strip()).read_bytes())["properties"]
        case _:
            pytest.fail(f"make this loadable, or add it to NOT_RUN:\n{text}")


def save(name, text):
    """A file that the clone has, or that a command wrote, must read as the page shows it."""
    path = Path(name)
    if path.exists():
        written = path.read_text(encoding="utf-8")
        assert yaml.safe_load(written) == yaml.safe_load(text)
        assert [line for line in text.splitlines()[1:] if line not in written] == []
    else:
        path.write_text(text, encoding="utf-8")
    return path


def commit_the_policies():
    for command in ("init", "add policies", "commit -m base", "update-ref refs/remotes/origin/main HEAD"):
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *command.split()]
        subprocess.run(git, check=True, capture_output=True)


def raise_the_refund_threshold(_):
    commit_the_policies()
    for version in ("old", "new"):
        shutil.copytree("policies/orders", version)
    edited = Path("new/orders.yaml")
    edited.write_bytes(edited.read_bytes().replace(b"gt: 500", b"gt: 1500"))


def leave_work_for_a_person(monkeypatch):
    def lose_the_answer(**_):
        raise ConnectionError

    monkeypatch.setenv("CALLGATE_STORE", "sqlite:///callgate.db")
    engine, sam = Engine.load("policies/orders"), Caller("sam", ["support"], "acme", {"customer_id": "C-7"})
    for order, amount in ("ORD-000001", 900), ("ORD-000002", 40):
        arguments = {"order_id": order, "customer_id": "C-7", "amount": amount}
        engine.run(Call("refund_order", arguments), sam, lose_the_answer)
    monkeypatch.setenv("APPROVAL_ID", engine.approvals.pending()[0].id)
    monkeypatch.setenv("EFFECT_ID", engine.effects.unknown()[0].id)
    engine.close()


def find_the_git_server(monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)


def start_a_policy_for_git(monkeypatch):
    find_the_git_server(monkeypatch)
    Path("policy").mkdir()


# What a page takes its reader to have.
GIVEN = {
    "docs/review.md": raise_the_refund_threshold,
    "docs/cli.md": leave_work_for_a_person,
    "docs/init.md": find_the_git_server,
    "docs/gateway/mcp-servers.md": start_a_policy_for_git,
}


@pytest.fixture
def clone(tmp_path, monkeypatch):
    for folder in ("policies", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


@pytest.fixture
def only_loopback(monkeypatch):
    strays = []

    def guarded(function, host_of):
        def call(*arguments, **options):
            if (host := host_of(*arguments)) not in ("127.0.0.1", "::1", "localhost"):
                strays.append(host)  # a library may swallow the error
                raise OSError(f"the manual's code may not contact {host}")
            return function(*arguments, **options)

        return call

    monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda host, *_: host))
    monkeypatch.setattr(socket.socket, "connect", guarded(socket.socket.connect, lambda _, to: to[0]))
    yield
    assert strays == []


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks_of(page))])
def test_what_a_page_shows_works(page, clone, only_loopback, monkeypatch, capsys):
    if page in GIVEN:
        GIVEN[page](monkeypatch)
    names = {"__name__": "manual"}
    for block, name in blocks_of(page):
        text, line = block.content, block.map[0] + 1
        if any(re.search(f"^{start}", text, re.M) for start in NOT_RUN):
            for command in re.findall(r"^callgate .*", text, re.M):
                check_options(words_of(command))
        elif block.info == "python":
            exec(compile("\n" * line + text, ROOT / page, "exec"), names)
        elif block.info == "yaml":
            load_yaml(save(name or f"line-{line}.yaml", text), monkeypatch)
        elif block.info == "sh":
            run_shell(text)
        elif block.info == "console":
            run_console(text)
        elif name:
            save(name, text)  # a later command reads it
        else:
            assert block.info == "json", f"{page}:{line}: make this runnable, or add it to NOT_RUN"
            for server in json.loads(text)["mcpServers"].values():
                check_options(server["args"])
    printed = capsys.readouterr().out
    assert [text for text in PRINTS.get(page, ()) if text not in printed] == [], printed


def test_each_exception_is_still_needed():
    shown = "".join(block.content for page in PAGES for block, _ in blocks_of(page))
    assert [start for start in NOT_RUN if not re.search(f"^{start}", shown, re.M)] == []
    assert {*GIVEN, *PRINTS} <= set(PAGES)


@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths_lead_somewhere(page):
    paths = re.findall(r"(?<![\w/-])(?:examples|benchmarks|tests|policies)/[a-z][\w/.-]*\w", text_of(page))
    broken = [
        f"{target}#{anchor}"
        for target, anchor in [*links_of(page), *((path, "") for path in paths if path.islower())]
        if not (ROOT / target).exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_every_page_is_within_two_links_of_the_readme():
    near = {target for target, _ in links_of("README.md")} & set(PAGES)
    assert set(PAGES) - near - {target for page in near for target, _ in links_of(page)} <= {"README.md"}


@pytest.mark.parametrize(
    ("grammar", "pages"),
    [
        ({name: keys for name, keys in GRAMMAR.items() if name not in ("condition", "test")}, ["policy.md"]),
        ({name: GRAMMAR[name] for name in ("condition", "test")}, ["conditions.md"]),
        (TEST_GRAMMAR, ["testing.md"]),
        (GATEWAY_GRAMMAR, ["gateway.md", "gateway/http.md", "gateway/backends.md", "gateway/mcp-servers.md"]),
    ],
    ids=["policy", "conditions", "test file", "gateway file"],
)
def test_every_key_is_in_its_reference(grammar, pages):
    keys = {key for section in grammar.values() for key in section} - {OTHER}
    assert unmentioned(keys, *(f"docs/{page}" for page in pages)) == set()


def test_every_code_has_a_cause_and_a_fix():
    rows = re.findall(r"^\| `(\w+)` \|(.*)\|(.*)\|$", text_of("docs/codes.md"), re.M)
    assert {code for code, _, _ in rows} == set(CODES)
    assert [code for code, cause, fix in rows if not (cause.strip() and fix.strip())] == []


def test_every_verb_and_option_is_described():
    def options_of(command):
        inner = command.commands.values() if isinstance(command, click.Group) else ()
        own = [option for param in command.params for option in param.opts + param.secondary_opts]
        return {option for option in own if option.startswith("--")}.union(*map(options_of, inner))

    context = click.Context(main)
    verbs = main.list_commands(context)
    assert unmentioned(verbs, "docs/cli.md") == set()
    options = options_of(main).union(*(options_of(main.get_command(context, verb)) for verb in verbs))
    assert options - set(re.findall(r"--[a-z-]+", text_of(*PAGES))) == set()


def test_every_public_name_is_described():
    methods = [name for name in vars(Engine) if not name.startswith("_")]
    fields = [*Call.__struct_fields__, *callgate.Result.__struct_fields__]
    assert unmentioned([*callgate.__all__, *methods, *fields], "docs/api.md") == set()
    assert unmentioned([*plugin.__all__, *commands.__all__], "docs/plugins.md") == set()
