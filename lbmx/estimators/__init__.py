"""The scikit-learn estimators, and what they are made of."""
