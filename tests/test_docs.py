"""The ``pycon`` examples of the README and the docs. Each page is one session, run in a temporary directory."""

import doctest
import re
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```pycon\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples_of(page):
    """A page's examples, with everything else blanked so that line numbers stay."""
    pieces = BLOCK.split(page.read_text(encoding="utf-8"))
    return "".join(f"\n{piece}" if index % 2 else "\n" * piece.count("\n") for index, piece in enumerate(pieces))


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if ">>>" in examples_of(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    for folder in ("examples", "tests/data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(examples_of(page), {"__name__": "__main__"}, page.name, str(page), 0)
    runner, report = (
        doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE),
        [],
    )
    failed, _ = runner.run(test, out=report.append)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
    assert not failed, "".join(report)
