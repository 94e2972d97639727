"""Gateway files: what they mean, and how each mistake is told."""

import pytest

from callgate import Engine, PolicyError
from callgate_plugins.gateway.config.reader import read_settings
from callgate_plugins.gateway.http_apis.fit import check_routes

SECRET = "s3cret+s3cret/s3cret0123456789abcdef"
HEAD = "version: 1\npolicy: policy.yaml\n"
STDIO = "stdio: {id: me}\n"
MCP = "mcp: {a: {command: [x]}}\n"
JWT = MCP + "agents: {jwt: {issuer: i, audience: a, %s}}"
LISTEN = MCP + "agents: {keys: [{key: $KEY, id: a}]}\nlisten: {%s}"


def api(url="https://a.example", headers="{}", route="method: GET, path: /x"):
    return STDIO + f"http: {{a: {{url: {url}, headers: {headers}, tools: {{t: {{{route}}}}}}}}}"


@pytest.fixture
def read(tmp_path, monkeypatch):
    for name, value in {
        "KEY": SECRET,
        "PADDED": f"{SECRET}\nx",
        "ACCENT": f"{SECRET}é",
        "BLANK": " ",
    }.items():
        monkeypatch.setenv(name, value)

    def read(text, encoding="utf-8"):
        (tmp_path / "gateway.yaml").write_text(text, encoding, newline="")
        return read_settings(tmp_path / "gateway.yaml")

    return read


# The caret stands where the problem must point.
MISTAKES = [
    (api(url="^a.example/s3cret"), "does not start with http"),
    (api(url="^ftp://a.example"), "does not start with http"),
    (api(url="^'https://'"), "no valid host"),
    (api(url="^https://a.example:99999"), "no valid host"),
    (api(url="^https://a.example:s3cret"), "not a valid URL"),
    (api(url="^https://me:s3cret@a.example"), "user or a password"),
    (api(url="^'https://a.example/#s3cret'"), "# part"),
    (api(url="^'https://a.example/{id}'"), "a brace"),
    (api(url="^'https://a.example?k=$PADDED'"), "invisible"),
    (api(url="^$NOT_SET"), "NOT_SET is not set"),
    (api(headers="{A: ^$BLANK}"), "BLANK is not set"),
    (api(headers="{A: ^pa$s3cret}"), "is not set"),
    (api(headers="{A: ^s3cret$}"), "names no variable"),
    (api(headers="{A: ^Bearer $PADDED}"), "line break"),
    (api(headers="{A: ^$ACCENT}"), "not ASCII"),
    (api(headers="{^X Key: s3cret}"), "not a header's name"),
    (api(headers="{A: b, ^a: s3cret}"), "already set"),
    (api(headers="{^Content-Length: '1'}"), "sets Content-Length itself"),
    (api(headers="^'Authorization: Bearer s3cret'"), "must be a mapping"),
    (api(headers="{A: ^7351}"), "must be text"),
    (api(headers="{A: ^7351e999}"), "not a finite number"),
    (api(headers="{A: ^*s3cret}"), "no anchor"),
    (api(headers="{A: ^!s3cret }"), "not supported"),
    (api(route="method: ^get, path: /x"), "must be GET"),
    (api(route="method: GET, path: ^x"), "must start with /"),
    (api(route="method: GET, path: ^'/{id'"), "brace"),
    (api(route="method: GET, path: ^'/{}'"), "brace"),
    (api(route="method: GET, path: ^'/a b'"), "a space"),
    (api(route="method: GET, path: ^'/%{id}'"), "lone %"),
    (api(route="method: GET, path: ^/a/%2e%2e/b"), ". or .."),
    (api(route="method: GET, path: ^/$KEY"), "does not read the environment"),
    (api(route="method: GET, path: ^'/a?{k}=1'"), "name a query parameter"),
    (api(route="method: GET, path: /x, ^body: b"), "no body"),
    (api(route="method: GET, path: /x, headers: {A: ^$KEY}"), "do not read the environment"),
    (api(route="method: GET, path: /x, headers: {Host: ^'{h}'}"), "must not choose Host"),
    (api(headers="{A: $KEY}", route="method: GET, path: /x, headers: {^a: '{h}'}"), "already set"),
    (
        api()[:-1] + ", b: {url: https://b.example, tools: {^t: {method: GET, path: /}}}}",
        "already has a route",
    ),
    (STDIO + MCP + "^listen: {port: 1}", "does nothing beside 'stdio'"),
    (STDIO + MCP + "^approvers: {keys: [{key: $KEY, id: a}]}", "does nothing beside 'stdio'"),
    (STDIO + MCP + "store: ^s3cret.db", "named by a URL"),
    (STDIO + MCP + "audit: ^''", "not a path"),
    (STDIO + "mcp: {a: {command: ^server --token s3cret}}", "must be a list"),
    (STDIO + "mcp: {a: {command: [x], ^headers: {A: b}}}", "does nothing beside 'command'"),
    (STDIO + "mcp: {a: {command: [x], env: {^A=s3cret: b}}}", "cannot be an environment variable"),
    (STDIO + "mcp: {a: {url: ^localhost}}", "does not start with http"),
    (MCP + "agents: {keys: [{key: ^s3cret, id: a}]}", "shorter than 32"),
    (MCP + "agents: {keys: [{key: ^$PADDED, id: a}]}", "line break"),
    (MCP + "agents: {keys: [{key: ^$ACCENT, id: a}]}", "not ASCII"),
    (MCP + "agents: {keys: [^s3cret]}", "must be a mapping"),
    (MCP + "agents: {keys: [{^key:s3cret, id: a}]}", "unknown key"),
    (MCP + "agents: {keys: [{key: $KEY, id: a}, {key: ^$KEY, id: b}]}", "another caller"),
    (MCP + "agents: &a {keys: [{key: $KEY, id: a}]}\napprovers: ^*a", "could approve"),
    (JWT % "jwks_url: ^http://id.example/keys", "plain http"),
    (JWT % "jwks_url: ^http://127.0.0.1.id.example/keys", "plain http"),
    (JWT % "key: ^$PADDED", "line break"),
    (api(route="method: GET, path: ^'/a/:id'"), ":name or <name>"),
    (api(route="method: GET, path: ^'/a/<int:id>'"), ":name or <name>"),
    (MCP + "agents: {keys: [{key: $KEY, id: a, tenant: ^$TENANT}]}", "does not read the environment"),
    (MCP + "stdio: {id: a, roles: [b, ^$ROLE]}", "does not read the environment"),
    (MCP + "stdio: {id: a, attrs: {b: ^'${REGION}'}}", "does not read the environment"),
    (STDIO + MCP + "audit: ^$LOGS/audit.jsonl", "does not read the environment"),
    *[
        (LISTEN % f"host: ^'{host}'", "not an address")
        for host in ("0.0.0.0:80", "http://a", "[::1]", "$HOST")
    ],
    *[(LISTEN % f"allowed_hosts: ^[a, '{host}']", "not a host") for host in ("*", "*.a", "https://a", "::1")],
    *[
        (LISTEN % f"allowed_origins: ^['{url}']", "not an origin")
        for url in ("*", "a.example", "https://a/b")
    ],
]


@pytest.mark.parametrize(("text", "cause"), MISTAKES)
def test_a_mistake_has_a_place_a_cause_a_fix_and_no_secret(read, text, cause):
    before = (HEAD + text).partition("^")[0].split("\n")
    with pytest.raises(PolicyError) as caught:
        read(HEAD + text.replace("^", ""))
    [problem] = caught.value.problems
    assert f"gateway.yaml:{len(before)}:{len(before[-1]) + 1}: " in str(problem)
    assert cause in problem.cause
    assert problem.fix
    told = str(problem).replace(problem.source.file, "")
    assert "s3cret" not in told
    assert "7351" not in told


@pytest.mark.parametrize("pair", ["Authorization:s3cret", "'Bearer s3cret'", "A=s3cret"])
def test_a_secret_that_slips_into_a_name_is_not_shown(read, pair):
    with pytest.raises(PolicyError) as caught:
        read(HEAD + api(headers=f"{{{pair}}}"))
    assert "s3cret" not in " ".join(problem.cause + problem.fix for problem in caught.value.problems)


@pytest.mark.parametrize("wrong", ["null", "7", "[]", "[[]]", "{}", "{a: {}}", "''", "true", '"\\0"'])
def test_no_value_anywhere_causes_a_traceback(read, wrong):
    text = """{version: <1>, policy: <p>, store: <memory://>, audit: <a>, listen: <{port: 1}>,
      mcp: {a: {command: <[x]>, env: {A: <b>}, cwd: <c>}, b: <{url: 'http://b'}>},
      http: {a: {url: <'http://a'>, headers: <{A: b}>, tools: {u: <{method: GET, path: /}>,
        t: {method: <PUT>, path: </>, query: <[q]>, headers: {B: <c>}, body: <b>}}}},
      approvers: <{keys: [{key: '${KEY}2', id: b}]}>,
      agents: {keys: [{key: <$KEY>, id: <a>, roles: <[r]>, attrs: <{}>}],
        jwt: {issuer: <i>, audience: <a>, jwks_url: <'https://k'>, claims: <{}>}}}"""
    pieces = text.replace(">", "<").split("<")
    assert read("".join(pieces)).http
    for index in range(1, len(pieces), 2):
        try:
            read("".join([*pieces[:index], wrong, *pieces[index + 1 :]]))
        except PolicyError as error:
            assert all(problem.fix for problem in error.problems)


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_secrets_are_filled_in_and_never_printed(read, encoding, end):
    text = HEAD + api(url="'https://a.example/v1?k=$KEY'", headers="{A: 'Bearer ${KEY}$$'}")
    settings = read(text.replace("\n", end), encoding)
    assert settings.http[0].url == "https://a.example/v1?k=s3cret%2Bs3cret%2Fs3cret0123456789abcdef"
    assert settings.http[0].headers == {"A": f"Bearer {SECRET}$"}
    assert "s3cret" not in repr(settings)


@pytest.mark.parametrize("saved", ["{}\n", "{}\r\n", "\ufeff{}\r\n\r\n"])
def test_a_secret_from_a_file_is_the_same_secret(read, monkeypatch, saved):
    text = HEAD + api(url="'https://a.example?k=$KEY'", headers="{A: 'Bearer $KEY'}").removeprefix(STDIO)
    text += "\nagents: {keys: [{key: $KEY, id: a}], jwt: {issuer: i, audience: a, key: $KEY}}"
    clean = read(text)
    monkeypatch.setenv("KEY", saved.format(SECRET))
    assert read(text) == clean


def test_sound_names_to_listen_by(read):
    names = "host: '::', allowed_hosts: ['[::1]:80', a.example], allowed_origins: ['http://a.example:81/']"
    assert read(HEAD + LISTEN % names).listen.allowed_hosts == ("[::1]:80", "a.example")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("sqlite:///a/b.db?sync=off", "sqlite:///{}/a/b.db?sync=off"),
        *[
            (url, url)
            for url in ("sqlite:////var/b.db", "sqlite:///~/b.db", "redis://localhost", "memory://")
        ],
    ],
)
def test_paths_are_relative_to_the_file(read, tmp_path, written, meant):
    settings = read(HEAD + STDIO + MCP + f"store: {written}\naudit: log.jsonl")
    assert settings.store == meant.format(tmp_path.as_posix())
    assert (settings.policy.parent, settings.audit.parent, settings.mcp[0].cwd) == (tmp_path,) * 3


@pytest.mark.parametrize("url", ["https://id.example/k", "http://localhost/k", "http://[::1]:9/k"])
def test_keys_come_over_tls_or_from_this_machine(read, url):
    assert read(HEAD + JWT % f"jwks_url: '{url}'").agents.jwt.jwks_url == url


def test_routes_must_fit_their_schemas(read, tmp_path):
    (tmp_path / "policy.yaml").write_text(
        "version: 1\ntools:\n  t:\n    roles: []\n    retry: read_only\n"
        "    schema: {type: object, properties: {b: {}, c: {}}, $ref: '#/$defs/a',"
        " $defs: {a: {properties: {a: {}}, required: [a]}}}"
    )
    engine = Engine.load(tmp_path / "policy.yaml")
    sound = api(route="method: GET, path: '/{a}?b={b}', headers: {C: '{c}'}")
    assert check_routes(read(HEAD + sound), engine) == []
    optional, lacking = check_routes(read(HEAD + api(route="method: GET, path: '/{b}', query: [d]")), engine)
    assert "gateway.yaml:4:" in optional
    assert "'b' in its path, but its schema does not require it" in optional
    assert "'d', which its schema lacks" in lacking
