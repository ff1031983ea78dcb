"""Score anomalies in 15 columns inside a scikit-learn pipeline.

The sensors are simulated. In a fault, three of them give readings from another moment: each is ordinary by itself, and
only the combination is odd.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import parzen
from parzen.sklearn import KDEOutlierDetector


def readings(rows, rng):
    """Fifteen sensors, in units from 0.01 to 1,000, that follow a machine's load and its temperature."""
    load, temperature = rng.uniform(-1, 1, (2, rows, 1))
    phases = np.arange(15)
    signal = np.sin(2 * load + phases) + temperature * np.cos(2 * phases)
    return (signal + rng.normal(0, 0.1, signal.shape)) * np.geomspace(0.01, 1000, 15)


def main(rows=20_000):
    rng = np.random.default_rng(0)
    history, ordinary, faulty = readings(rows, rng), readings(5000, rng), readings(500, rng)
    faulty[:, :3] = rng.permutation(faulty[:, :3])

    pipeline = make_pipeline(SimpleImputer(), KDEOutlierDetector(contamination=0.01)).fit(history)

    false_alarms, caught = (np.mean(pipeline.predict(new) == -1) for new in (ordinary, faulty))
    scores = {"ordinary": pipeline.decision_function(ordinary), "faulty": pipeline.decision_function(faulty)}
    area = roc_auc_score(np.repeat([1, 0], [len(ordinary), len(faulty)]), np.concatenate(list(scores.values())))
    print(f"Flagged {false_alarms:.1%} of ordinary rows and {caught:.1%} of faulty ones; ROC area {area:.3f}")

    fits = {label: parzen.kde({"score (flagged below 0)": values}) for label, values in scores.items()}
    ax = parzen.plot(fits, limits=(-30, 5))
    ax.axvline(0, color="black", linewidth=1)
    return false_alarms, caught, area


if __name__ == "__main__":
    main()
    plt.show()
