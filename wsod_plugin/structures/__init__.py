"""Data structures that pass between layers. ``results`` imports without torch."""
