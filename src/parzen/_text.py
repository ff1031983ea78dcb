"""Keep users' text inert where it is shown."""

import re

# Control codes, the marks that reverse the direction of text, and undecodable bytes of file names.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Spell out the characters that a terminal would obey."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], str(text))
