"""A fit against the truth that its data were drawn from."""

import numpy as np

from lbmx.metrics import ari, matching
from tests.tiny import labels


def aligned(drawn, model):
    """The true parameters, in the fit's numbering of the clusters."""
    pairs = zip((drawn.row_labels, drawn.column_labels), labels(model), strict=True)
    rows, columns = (list(matching(true, found).values()) for true, found in pairs)
    orders = {"block": np.ix_(rows, columns), "row_cluster": rows, "column_cluster": columns}
    return {
        site.name: np.asarray(drawn.params[site.name])[orders.get(site.scope, ())]
        for site in model.family_.sites
    }


def assert_recovered(drawn, model, rtol=0.1, atol=0.1, least=0.95):
    rows, columns = labels(model)
    assert ari(drawn.row_labels, rows) >= least
    assert ari(drawn.column_labels, columns) >= least
    for name, true in aligned(drawn, model).items():
        np.testing.assert_allclose(model.params_[name], true, rtol, atol, err_msg=name)
