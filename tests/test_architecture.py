"""The shape of the source: imports point one way and stand at the top, and a name has one meaning."""

import ast
import graphlib
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest

import parzen

ROOT = Path(parzen.__file__).parent

# From the bottom up. A file or folder may import from its own layer and from those below.
LAYERS = [
    "_errors _fork _files _limits _text _threads _blas _compiler",
    "_loops",
    "_sample _geometry _kernels _sums _density _bandwidth _boundary _adaptive _column _inference _sketch _spatial",
    "_joint",
    "_prediction",
    "_inputs",
    "_storage _plot _tables",
    "_api",
    "_classical _dask",
    "_kde _ratio _load",
    "_features",
    "scipy sklearn _cli _seaborn seaborn",
]

# Packages that take a tenth of a second or more to import, or that may not be installed.
SLOW_OR_OPTIONAL = {"numba", "scipy", "matplotlib", "dask", "polars", "pandas", "narwhals", "sklearn", "fastexcel"}
SLOW_OR_OPTIONAL |= {"shapely", "contourpy"}


def name_of(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


TREES = {name_of(path): ast.parse(path.read_text(encoding="utf-8")) for path in sorted(ROOT.rglob("*.py"))}


def imports_under(node, is_deferred=False):
    """Each module that running this code imports, and whether it does so inside a function."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from ((alias.name, is_deferred) for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        for alias in node.names:
            submodule = f"{node.module}.{alias.name}"
            yield submodule if submodule in TREES else node.module, is_deferred
    for child in ast.iter_child_nodes(node):
        yield from imports_under(child, is_deferred or isinstance(node, ast.FunctionDef))


IMPORTS = {module: set(imports_under(tree)) for module, tree in TREES.items()}


def our_imports(module):
    return {name for name, _ in IMPORTS[module] if name in TREES}


@cache
def packages_loaded_by(module):
    loaded = {name.partition(".")[0] for name, is_deferred in IMPORTS[module] if not is_deferred}
    ours = [name for name, is_deferred in IMPORTS[module] if name in TREES and not is_deferred]
    return loaded.union(*map(packages_loaded_by, ours))


def test_no_modules_import_each_other_in_a_ring():
    """Imports inside functions count too."""
    try:
        graphlib.TopologicalSorter({module: our_imports(module) for module in TREES}).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_imports_point_down_the_layers():
    heights = {f"parzen.{name}": height for height, names in enumerate(LAYERS) for name in names.split()}

    def height(module):
        return heights[".".join(module.split(".")[:2])]

    pairs = [(module, name) for module in TREES for name in our_imports(module) if "parzen" not in (module, name)]
    assert [f"{module} imports {name}" for module, name in pairs if height(name) > height(module)] == []


def test_only_the_top_layers_and_pickling_use_the_public_names():
    """Those load on first use, so a ring through them would not show above."""
    users = {module for module in TREES if "parzen" in our_imports(module)}
    allowed = ("parzen.scipy", "parzen.sklearn", "parzen._cli", "parzen._load", "parzen._storage.record")
    assert [module for module in users if not module.startswith(allowed)] == []


def test_our_imports_are_deferred_only_to_put_off_something_slow_or_optional():
    hidden = []
    for module, imports in IMPORTS.items():
        slow = SLOW_OR_OPTIONAL | {"numpy", "click"} if module.startswith("parzen._cli") else SLOW_OR_OPTIONAL
        deferred = [name for name, is_deferred in imports if is_deferred and name in TREES]
        hidden += [f"{module} defers {name}" for name in deferred if not packages_loaded_by(name) & slow]
    assert not hidden, "\n".join(hidden)


def test_no_class_name_has_two_meanings():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(module)
    shared = [f"{name} is in {' and '.join(modules)}" for name, modules in homes.items() if len(modules) > 1]
    assert not shared, "\n".join(shared)


def test_nothing_uses_the_locking_cached_property():
    """On Python 3.11 it can hang a forked child."""
    users = [
        module
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module == "functools"
        if "cached_property" in [alias.name for alias in node.names]
    ]
    assert users == ["parzen._threads"]


def test_every_public_name_loads_and_is_in_the_reference():
    reference = (Path(__file__).parent.parent / "docs" / "reference.md").read_text(encoding="utf-8")
    for name in parzen.__all__:
        assert getattr(parzen, name).__doc__
        assert f"`{name}" in reference
