"""Rewrites that are used only on an operation which fits, but meets a fault of some release."""
