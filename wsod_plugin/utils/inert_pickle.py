"""A ``pickle_module`` for ``torch.load`` that loads tensors and discards all other objects.

mmengine's checkpoints pickle their log history, which ``weights_only=True`` refuses.
"""

import collections
import pickle
from typing import IO, Any

import torch
import torch._utils

_ALLOWED_GLOBALS = {
    ('collections', 'OrderedDict'): collections.OrderedDict,
    ('torch', 'Size'): torch.Size,
    ('torch._utils', '_rebuild_parameter'): torch._utils._rebuild_parameter,
    ('torch._utils', '_rebuild_tensor_v2'): torch._utils._rebuild_tensor_v2,
}


class _Inert:
    """Stands in for any class or function, and ignores its arguments and state."""

    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        pass

    def __call__(self, *_args: Any) -> '_Inert':
        return self

    __setstate__ = __setitem__ = append = extend = __init__


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # A new subclass each time, because a pickle can set attributes on what it is given.
        return _ALLOWED_GLOBALS.get((module, name)) or type('Inert', (_Inert,), {})


def load(file: IO[bytes], **options: Any) -> Any:
    return Unpickler(file, **options).load()


def remove_inert_objects(value: Any) -> Any:
    """Return ``value`` without the dict entries and list items that were discarded."""
    if isinstance(value, dict):
        for key, item in list(value.items()):
            if isinstance(item, _Inert | type):
                del value[key]
            else:
                value[key] = remove_inert_objects(item)
    elif isinstance(value, list | tuple):
        return type(value)(
            remove_inert_objects(v) for v in value if not isinstance(v, _Inert | type)
        )
    return value
