"""The location and size of the cache. This module imports without torch."""

import os
from pathlib import Path

CACHE_KINDS = ('images', 'proposals', 'cuts', 'features', 'embeddings', 'masks')


def get_cache_root() -> Path:
    """Return ``$WSOD_CACHE``, or else ``wsod_plugin`` in the user's cache directory."""
    default = Path(os.environ.get('XDG_CACHE_HOME') or '~/.cache') / 'wsod_plugin'
    return Path(os.environ.get('WSOD_CACHE') or default).expanduser()


def get_cache_sizes() -> dict[str, int]:
    """Return the size in bytes of each kind of entry."""
    return {
        kind: sum(file.stat().st_size for file in (get_cache_root() / kind).glob('*/*/*'))
        for kind in CACHE_KINDS
    }


def clear_cache() -> None:
    """Delete the entries only: ``WSOD_CACHE`` may name a directory that holds other files."""
    for kind in CACHE_KINDS:
        for pattern in ('*.safetensors', '.*.part'):
            for file in (get_cache_root() / kind).glob(f'{"[0-9a-f]" * 16}/??/{pattern}'):
                file.unlink(missing_ok=True)
