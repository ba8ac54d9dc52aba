"""The script that measures recovery, in its quick mode."""

import pytest

from experiments.extensions import recovery


@pytest.mark.slow
@pytest.mark.parametrize("name", recovery.DESIGNS)
def test_each_model_finds_what_the_simpler_one_misses(name):
    ((_, found),) = recovery.main(["--quick", "--models", name])[name].iterrows()
    assert found["planted sizes"] == 1
    assert min(found["row ARI"], found["column ARI"]) >= 0.95
    assert found["simpler model's row ARI"] < 0.8
    assert found.filter(like="error of").max() < 0.2
