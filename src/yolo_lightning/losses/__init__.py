"""Losses: modules from a `Prediction` and its target to named terms that add up."""
