"""Regression for pooled tests with imperfect assays."""
