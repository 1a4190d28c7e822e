"""Rewriting a model to compute the same with only what an older version has."""
