"""Exceptions for invalid user input."""

from collections.abc import Sequence

_MAX_LISTED_ERRORS = 30


class InputError(Exception):
    """A file or a setting is invalid. The message names it and the remedy."""


class ImageDecodeError(InputError):
    """One image cannot be decoded. A job over many images reports it and continues."""


def format_error_list(heading: str, errors: Sequence[str]) -> str:
    """Join ``errors`` into one message that lists the first ``_MAX_LISTED_ERRORS``."""
    lines = [f'{heading} ({len(errors)}):', *errors[:_MAX_LISTED_ERRORS]]
    if len(errors) > _MAX_LISTED_ERRORS:
        lines.append(f'and {len(errors) - _MAX_LISTED_ERRORS} more')
    return '\n  '.join(lines)
