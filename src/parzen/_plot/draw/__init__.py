"""Everything that imports Matplotlib."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError("plots need Matplotlib. Install with: pip install 'parzen[plot]'")
