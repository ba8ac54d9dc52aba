from tests.fitted_models import counts, graph, mixed  # noqa: F401
