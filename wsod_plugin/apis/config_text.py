"""Serialization of configs in which users' text stays text."""

from typing import Any

from mmengine import Config


def format_config(settings: dict[str, Any]) -> str:
    """Return the Python source of a config."""
    # mmengine expands {{ ... }} anywhere in a config's source, also inside string literals.
    return Config(settings).pretty_text.replace('{{', '\\x7b\\x7b')
