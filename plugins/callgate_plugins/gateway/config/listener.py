"""What can be wrong with `listen`. Each of these would otherwise match no request, and say nothing."""

import re
from ipaddress import ip_address

from callgate_plugins.gateway.config.http_routes import Fault

_NAME = r"[A-Za-z0-9._-]+"
_AUTHORITY = rf"({_NAME}|\[[0-9A-Fa-f:.]+\])(:[0-9]{{1,5}})?"


def address_fault(host: str) -> Fault | None:
    try:
        ip_address(host)
    except ValueError:
        if not re.fullmatch(_NAME, host):
            return (
                "this is not an address to listen on",
                "write one like 0.0.0.0 or ::1; the port has its own key",
            )
    return None


def host_fault(host: str) -> Fault | None:
    if re.fullmatch(_AUTHORITY, host):
        return None
    return (
        "this is not a host's name",
        "write each in full, like gate.example or '[::1]', with no scheme or *",
    )


def origin_fault(origin: str) -> Fault | None:
    if re.fullmatch(rf"[A-Za-z][A-Za-z0-9+.-]*://{_AUTHORITY}/?", origin):
        return None
    return "this is not an origin", "write each in full, like https://app.example, with no path or *"
