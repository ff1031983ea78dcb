"""Find the 68% and 95% credible regions of posterior samples that pile up against their bounds.

The draws are simulated, so the true density is known and the regions can be checked.
"""

import matplotlib.pyplot as plt
import numpy as np

import parzen

BOUNDS = {"fraction": (0, 1), "mass": (0, None)}


def draw(size, seed):
    """A fraction that is likeliest at 1, and a mass that is likeliest at 0 and spreads as the fraction grows."""
    rng = np.random.default_rng(seed)
    fraction = rng.beta(3, 1, size)
    return {"fraction": fraction, "mass": np.abs(rng.normal(0, 0.2 + 0.8 * fraction))}


def main(size=20_000):
    f = parzen.kde(draw(size, seed=0), bounds=BOUNDS)
    regions = {probability: f.hdr(probability) for probability in (0.68, 0.95)}

    fresh = draw(100_000, seed=1)
    for probability, region in regions.items():
        print(f"The {probability:.0%} region holds {region.contains(fresh).mean():.1%} of fresh draws")
        for name in f.names:
            print(f"  {name} alone: {f.marginal(name).hdr(probability).intervals.round(3).tolist()}")

    _, (joint, *margins) = plt.subplots(1, 3, figsize=(9.6, 3.2), layout="constrained")
    f.plot(joint, masses=list(regions))
    for name, ax in zip(f.names, margins, strict=True):
        f.marginal(name).plot(ax)
    return f, regions


if __name__ == "__main__":
    main()
    plt.show()
