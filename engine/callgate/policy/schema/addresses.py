"""The `email` and `idn-email` formats: one mailbox, which every mailer reads as it is written."""

import re
from collections.abc import Callable
from unicodedata import normalize

from jsonschema_rs import Draft202012Validator, EmailOptions

# Unicode normalisation turns the full-width forms of these into the delimiters themselves.
_DELIMITERS = re.compile(r'[\s@,;:<>()\[\]\\"]')
# Other quoted local parts hide delimiters, at which mailers split, or respell an unquoted address.
_QUOTED_WORDS = re.compile(r'"\w+(?:(?: |\.\.)\w+)+"@')


def build_address_test(format_name: str) -> Callable[[str], bool]:
    # "Ann <ann@evil.test>" would slip past a rule on how an address starts.
    options = EmailOptions(allow_display_text=False)
    has_valid_syntax = Draft202012Validator(
        {"format": format_name}, validate_formats=True, email_options=options
    ).is_valid

    def is_single_mailbox(address: str) -> bool:
        if not has_valid_syntax(address):
            return False
        if address[0] == '"':
            return address.isascii() and bool(_QUOTED_WORDS.match(address))
        return not _is_redirecting(address) if address.isascii() else _is_stable_unicode(address)

    return is_single_mailbox


def _is_redirecting(address: str) -> bool:
    """Whether a mailer may deliver elsewhere, although the RFCs allow the local part."""
    return (
        "=?" in address  # an RFC 2047 encoded word, which can decode to a list of recipients
        or "%" in address  # source routes: a relay forwards user%other@here and other!user@here
        or "!" in address
        or address[0] in "|/-"  # a pipe, a file, or an option of the sendmail command
    )


def _is_stable_unicode(address: str) -> bool:
    """Whether normalisation and IDNA mapping leave the same single mailbox."""
    local_part, _, domain = address.rpartition("@")
    local_part = normalize("NFKC", local_part)
    is_printable = address.replace("\u200c", "").replace("\u200d", "").isprintable()  # scripts need joiners
    is_mapped = "\u3002" in domain or normalize("NFKC", domain) != normalize("NFC", domain)
    return is_printable and not (is_mapped or _is_redirecting(local_part) or _DELIMITERS.search(local_part))
