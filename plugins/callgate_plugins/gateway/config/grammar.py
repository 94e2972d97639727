"""The keys of a gateway file."""

from callgate.plugin.commands import Grammar, key

METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]

_CALLER = {
    "id": key("name", "Who this is.", required=True),
    "roles": key("names", "Their roles."),
    "tenant": key("name", "Their tenant."),
    "attrs": key("dict", "What rules read as caller.NAME."),
}
_HEADERS = key("dict", "Headers for every request, such as Authorization: Bearer $TOKEN.", values="string")

GRAMMAR: Grammar = {
    "gateway": {
        "version": key("integer", "The version of this format, 1.", allowed=[1], required=True),
        "policy": key("string", "The policy's file or folder, relative to this file.", required=True),
        "store": key("string", "The store's URL; CALLGATE_STORE by default."),
        "audit": key("string", "A file for the audit log."),
        "mcp": key("dict", "MCP servers behind the gateway, by name.", values="MCP server"),
        "http": key("dict", "HTTP APIs behind the gateway, by name.", values="HTTP API"),
        "stdio": key("dict", "Serve MCP on standard input, to this one caller.", section="caller"),
        "listen": key("dict", "Where to serve HTTP.", section="listener"),
        "agents": key("dict", "How agents prove who they call for.", section="credential"),
        "approvers": key("dict", "How approvers prove who they are.", section="credential"),
        "sessions": key(
            "string", "Either caller (one for each) or named (by the client).", allowed=["caller", "named"]
        ),
    },
    "MCP server": {
        "command": key("strings", "The program and its arguments.", empty=False),
        "env": key("dict", "Variables for the program.", values="string"),
        "cwd": key("string", "The program's folder; this file's by default."),
        "url": key("string", "A Streamable HTTP endpoint."),
        "headers": _HEADERS,
        "prefix": key("string", "Goes before its tools' names in the policy."),
        "resources": key("names", "Roles that may read its resources; none by default."),
        "prompts": key("names", "Roles that may get its prompts; none by default."),
    },
    "HTTP API": {
        "url": key("string", "The base URL.", required=True),
        "headers": _HEADERS,
        "tools": key("dict", "A route for each tool.", values="route", required=True, empty=False),
    },
    "route": {
        "method": key("string", "The HTTP method, such as POST.", allowed=METHODS, required=True),
        "path": key("string", "After the base URL, such as /orders/{order_id}.", required=True),
        "query": key("names", "Arguments that go in the query, beside a body."),
        "headers": key(
            "dict", "Headers made from arguments, such as X-Order: '{order_id}'.", values="string"
        ),
        "body": key("name", "The argument that is the whole body."),
    },
    "listener": {
        "host": key("name", "The address; 127.0.0.1 by default."),
        "port": key("integer", "Use a port from 0 to 65535.", min=0, max=65535),
        "workers": key("count", "Processes; more than one needs a shared store."),
        "stateless": key("boolean", "Keep no MCP connection, for replicas without sticky sessions."),
        "allowed_hosts": key("names", "The names that clients reach it by."),
        "allowed_origins": key("names", "Browser origins that may call it."),
        "max_body": key("size", "The largest request; 2MiB by default."),
        "drain": key("delay", "How long calls may finish after SIGTERM; 30s by default."),
    },
    "credential": {
        "jwt": key("dict", "Signed tokens.", section="JWT"),
        "keys": key("list", "API keys, each with its caller.", items="API key", empty=False),
    },
    "JWT": {
        "issuer": key("string", "The iss that a token must have.", required=True, empty=False),
        "audience": key("string", "The aud that a token must have.", required=True, empty=False),
        "jwks_url": key("string", "Where the issuer's keys are."),
        "key": key("string", "A PEM public key, or a shared secret such as $JWT_SECRET."),
        "claims": key("dict", "Which claims make the caller.", section="claim map"),
    },
    "claim map": {
        "id": key("name", "The claim with the caller's id; sub by default."),
        "roles": key("name", "The claim with the roles; roles by default."),
        "tenant": key("name", "The claim with the tenant; tenant by default."),
        "attrs": key("dict", "Attribute names, and their claims.", values="name"),
    },
    "API key": {"key": key("string", "The secret, such as $AGENT_KEY.", required=True), **_CALLER},
    "caller": _CALLER,
}
