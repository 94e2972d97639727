"""Text from a model or a backend that a person will read."""


def printable(text: str) -> str:
    """With an escape for each character that could hide, reorder or forge what is around it."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
