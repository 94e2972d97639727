"""One spelling for each file path and host, shared by the loader and the tests `under` and `host_in`."""

import posixpath
import re
import unicodedata
from typing import Any, Final
lazy from ipaddress import IPv6Address

lazy from ada_url import parse_url

_DRIVE: Final = re.compile(r"[A-Za-z]:")
_WINDOWS_DEVICE: Final = re.compile(r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\.|$)")
_URL_DELIMITER: Final = re.compile(r"[/\\?#@]")
_HOST_NAME: Final = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
# Format characters that HFS+ and Unicode's NFKC_Casefold drop from a name.
_IGNORABLE: Final = re.compile(r"[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufeff]")


def normal_path(path: Any) -> str | None:
    """A file path in a form where being inside a folder is having it as a prefix, or None if it is ambiguous.

    It ends in a slash and starts with its root: `/`, `C:/`, or `./` with a further dot for each level up.
    """
    if type(path) is not str or not path or path[0] == "~" or "\0" in path:
        return None
    if _DRIVE.match(path):
        return _normal_drive_path(path.replace("\\", "/"))
    resolved = posixpath.normpath(path)
    if "\\" in path or resolved.startswith("//"):  # Windows reads two leading slashes as a server's name
        return None
    parts = resolved.split("/")
    root = "" if path[0] == "/" else "." * (1 + parts.count(".."))
    return "/".join([root, *(part for part in parts if part not in ("", ".", "..")), ""])


def fold_path(path: str | None) -> str | None:
    """A result of `normal_path` in a form that all its Unicode normalisations and letter cases share.

    It is None if normalisation creates a `..` segment, as it does from two full-width dots.
    """
    if path is None:
        return None
    root, _, names = path.partition("/")
    if names.isascii():
        return f"{root}/{names.lower()}"
    names = _IGNORABLE.sub("", names)
    for _ in range(2):  # decomposing can yield a capital letter, and folding a composed character
        names = unicodedata.normalize("NFKD", names).casefold()
    segments = unicodedata.normalize("NFKD", names).replace("\\", "/").split("/")
    if ".." in segments:
        return None
    return "/".join([root, *(segment for segment in segments if segment not in ("", ".")), ""])


def _normal_drive_path(path: str) -> str | None:
    if path[2:3] != "/":  # C:name starts from wherever that drive was last used
        return None
    names: list[str] = []
    *folders, last = _windows_case(path[3:]).split("/")
    # Windows drops one dot from the end of a folder's name, and all dots and spaces from the end of a path.
    for part in [*folders, last.rstrip(". ") or last]:
        name = part.removesuffix(".")
        if part == "..":
            del names[-1:]
        elif name.endswith((".", " ")) or ":" in name or _WINDOWS_DEVICE.match(name):
            return None
        elif name:
            names.append(name)
    return "/".join([path[:2].upper(), *names, ""])


def _windows_case(text: str) -> str:
    """Upper case, except for letters such as the long s, which Windows keeps apart from their capitals."""
    if text.isascii():
        return text.upper()
    return "".join(letter.upper() if letter.upper().lower() == letter else letter for letter in text)


def normal_host(text: str) -> str | None:
    """A host name in lower-case ASCII, or an IP address in its usual form; None if the text is neither."""
    try:
        if ":" in text:
            address = IPv6Address(text.removeprefix("[").removesuffix("]"))
            return str(address.ipv4_mapped or address)
        if _URL_DELIMITER.search(text):
            return None
        host = parse_url(f"http://{text}/", attributes=("hostname",))["hostname"].removesuffix(".")
    except ValueError:
        return None
    return host if _HOST_NAME.fullmatch(host) else None
