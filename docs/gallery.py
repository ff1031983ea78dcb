"""Draw the pictures of the manual: ``python docs/gallery.py``.

Each example in plots.md is run as it is printed, and its figure is saved under the name of the image that follows it.
Each script in examples/ is run too.
"""

import doctest
import io
import os
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from PIL import Image

import parzen

DOCS = Path(__file__).resolve().parent
EXAMPLE = re.compile(r"```pycon\n(.*?)```\s*(?:!\[[^\]]*\]\((.*?)\))?", re.DOTALL)
STYLE = {
    "axes.prop_cycle": plt.cycler(color=["#2166ac", "#e08214", "#1b9e77", "#c2407b", "#7b5ea7"]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "figure.constrained_layout.use": True,
    "figure.figsize": (6.4, 3.6),
    "font.size": 9,
    "legend.frameon": False,
}


def save(path: Path, dpi: int = 110) -> None:
    """Save the current figure with a palette, which makes the file a third of the size."""
    plt.savefig(file := io.BytesIO(), dpi=dpi)
    plt.close("all")
    image = Image.open(file).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE).save(path, optimize=True)


def examples() -> None:
    names: dict = {}
    for code, image in EXAMPLE.findall((DOCS / "plots.md").read_text(encoding="utf-8")):
        for example in doctest.DocTestParser().get_examples(code):
            exec(example.source, names)
        if image:
            save(DOCS / image)


def scripts() -> None:
    for script in sorted(Path("examples").glob("*.py")):
        runpy.run_path(str(script))["main"]()
        save(DOCS / "images" / f"example_{script.stem}.png")


def banner() -> None:
    faithful = pd.read_csv("tests/data/faithful.csv").add_suffix(" (minutes)")
    rng = np.random.default_rng(3)
    _, axes = plt.subplots(1, 3, figsize=(11.5, 3.3), gridspec_kw={"wspace": 0.06})
    parzen.kde(faithful["waiting (minutes)"]).plot(axes[0], band=True, rug=True)
    parzen.kde(faithful, covariance="full").plot(axes[1], rug=True, color="C2")
    loads = {}
    for hour, misses in zip(range(3, 24, 3), (0.04, 0.08, 0.3, 0.5, 0.4, 0.62, 0.2), strict=True):
        slow = rng.random(20_000) < misses
        times = rng.lognormal(np.where(slow, 4.4 + misses, 2 + misses), np.where(slow, 0.5, 0.36))
        loads[f"{hour:02}:00"] = parzen.kde({"latency (ms)": times}, scale="log", adaptive=True)
    parzen.plot(loads, axes[2], layout="ridges", color="C1", limits=(2, 1000))
    titles = "Old Faithful, with a confidence band", "Highest-density regions", "Simulated latencies, on a log scale"
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title, loc="left", fontweight="bold")
    save(DOCS / "images" / "readme.png", dpi=140)


if __name__ == "__main__":
    os.chdir(DOCS.parent)
    plt.switch_backend("agg")
    with plt.rc_context(STYLE):
        examples()
        scripts()
        banner()
