"""Thin scikit-learn estimators over the pipeline."""
