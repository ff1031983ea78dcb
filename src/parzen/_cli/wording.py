"""The library's messages, in the words of the command."""

import re

# The library's arguments, as its messages spell them, and the options that stand for them.
_OPTIONS = {
    r"\bscale='log'": "--log",
    r"\badaptive=True": "--adaptive",
    r"\badaptive=False": "--no-adaptive",
    r"\bbounds=\(None, None\)": "--bounds ,",
    r"\bbounds=\(0, None\)": "--bounds 0,",
    r"\bsphere=True": "--sphere",
    r"\bcrs=": "--crs ",
    r"\bhalf_width\b=?": "--half-width",
    r"\bsplit=True": "--split",
    r'\bdependence="(\w+)"': r"--dependence \1",
    r"\b(bandwidth|bounds|kernel|period|layout)=": r"--\1 ",
}


def in_options(message: object) -> str:
    text = str(message)
    for argument, option in _OPTIONS.items():
        text = re.sub(argument, option, text)
    return text
