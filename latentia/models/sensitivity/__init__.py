"""Bounds on a causal effect under hidden confounding."""
