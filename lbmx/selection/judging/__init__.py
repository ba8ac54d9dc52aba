"""The choice of a model and of its level: the candidates, their trials and the judge."""
