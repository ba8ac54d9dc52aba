"""`lbmx demo`: a first result, with nothing to download."""

from pathlib import Path

import lbmx
from lbmx.cli import flags


def demo(out: flags.Out = Path("lbmx-demo"), seed: flags.Seed = 0) -> None:
    """Co-cluster scikit-learn's handwritten digits and their pixels."""
    import numpy as np
    from sklearn.datasets import load_digits

    from lbmx.cli import results

    destination = results.destination(out)
    digits = load_digits()
    matrix = lbmx.NamedMatrix(
        digits.data,
        column_names=np.array(digits.feature_names, dtype=object),
        classes=digits.target,
        source="8 x 8 images, a row each",
    )
    model = lbmx.LatentBlockModel(random_state=seed)
    results.fit_and_write(model, matrix, "scikit-learn's digits", destination)
