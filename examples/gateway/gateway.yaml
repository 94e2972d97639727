# Serves two tools of mcp-server-git on http://127.0.0.1:8700, to whoever holds AGENT_KEY:
#   export AGENT_KEY=$(openssl rand -hex 32) REPO=$PWD
#   callgate serve examples/gateway/gateway.yaml
version: 1
policy: policy.yaml
store: memory://   # sqlite:///PATH or redis://HOST outlives the process

mcp:
  git:
    command: [mcp-server-git, --repository, $REPO]

agents:
  keys:
    - {key: $AGENT_KEY, id: sam, roles: [dev]}
