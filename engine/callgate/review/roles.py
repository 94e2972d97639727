"""What a policy says of roles."""

from typing import Final

from callgate.policy.model import ANYONE, Policy, Tool
from callgate.policy.paths import ValuePath
from callgate.policy.reads import paths_read

ROLES: Final = ValuePath(("caller", "roles"))


def inclusions(policy: Policy) -> dict[str, frozenset[str]]:
    """The roles that include others."""
    return {role: has for role, has in policy.roles.items() if len(has) > 1}


def reads_roles(tool: Tool) -> bool:
    return any(path.overlaps(ROLES) for path in paths_read(tool))


def role_lists(tool: Tool) -> list[frozenset[str]]:
    """Its callers, and each list of approvers."""
    lists = (tool.roles, tool.approvers.roles, *(rule.approvers for rule in tool.rules))
    return [roles for roles in lists if roles]


def roles_named(policy: Policy) -> set[str]:
    lists = (roles for tool in policy.tools.values() for roles in role_lists(tool))
    return set(policy.roles).union(*lists) - {ANYONE}
