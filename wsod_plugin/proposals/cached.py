"""Proposals for image files, each computed once."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..utils.cache import Cache, Entry
from ..utils.files import PathLike, compute_file_digest
from ..utils.images import read_image, read_image_size
from . import edges, search  # noqa: F401 (They register the built-in generators.)
from .registry import PROPOSAL_GENERATORS
from .working_size import MAX_WORKING_SIDE, check_max_boxes, rescale_bboxes

_VERSION = 1  # Increment it when the output of a built-in generator changes.


class CachedProposals:
    """A proposal generator with its options, behind the cache.

    Args:
        method: A name in ``PROPOSAL_GENERATORS``.
        max_boxes: The maximum number of proposals per image.
        **options: The generator's keyword arguments, as JSON data. ``model`` is a file's path.
    """

    def __init__(self, method: str, max_boxes: int, **options: Any) -> None:
        generators = PROPOSAL_GENERATORS.module_dict
        if method not in generators:
            raise InputError(
                f'Unknown proposal method {method!r}. Choose one of {", ".join(generators)}, or '
                'add the module that registers it to custom_imports'
            )
        check_max_boxes(max_boxes)
        self.method, self.options = method, {'max_boxes': max_boxes, **options}
        self._generator = generators[method]
        try:
            inspect.signature(self._generator).bind(None, **self.options)
        except TypeError as error:
            raise InputError(f'Invalid options for the method {method!r}: {error}') from error
        settings = dict(self.options)
        if model := options.get('model'):
            if not Path(model).is_file():
                raise InputError(f'model={model!r}: no such file')
            settings['model'] = compute_file_digest(model)
        self.cache = Cache('proposals', [_get_version(self._generator), method, settings])

    def generate(self, image: np.ndarray) -> np.ndarray:
        """Return the N×4 float32 proposals of a BGR image, without the cache."""
        bboxes = np.asarray(self._generator(image, **self.options), np.float32)
        if bboxes.shape[1:] != (4,) or not len(bboxes) or not np.isfinite(bboxes).all():
            raise InputError(
                f'The proposal method {self.method!r} must return finite Nx4 boxes with N > 0, '
                f'and returned the shape {bboxes.shape}'
            )
        return bboxes[: self.options['max_boxes']]

    def for_file(self, path: PathLike) -> np.ndarray:
        """Return a file's proposals. A large JPEG is decoded at a reduced size."""

        def compute_entry() -> Entry:
            image = read_image(path, min_size=MAX_WORKING_SIDE)
            bboxes = rescale_bboxes(self.generate(image), image.shape, read_image_size(path))
            return {'boxes': torch.from_numpy(bboxes)}

        return self.cache.fetch(compute_file_digest(path), compute_entry)['boxes'].numpy().copy()


def _get_version(generator: Callable[..., np.ndarray]) -> int | str:
    """Return a cache key that changes when a user's generator is edited."""
    if generator.__module__.startswith(f'{__package__}.'):
        return _VERSION
    code = inspect.unwrap(generator).__code__
    if Path(code.co_filename).is_file():
        return compute_file_digest(code.co_filename)
    return repr((code.co_code, code.co_consts, code.co_names))  # Defined in a notebook.
