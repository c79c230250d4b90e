"""Reading pickles of arrays without running code from them."""

import codecs
import collections
import pickle
from pathlib import Path
from typing import Any

import numpy as np

_ARRAY = np.zeros(1)
# NumPy's helpers move between versions, so take them from what it pickles itself.
_ALLOWED_GLOBALS: dict[tuple[str, str], Any] = {
    ('numpy', 'ndarray'): np.ndarray,
    ('numpy', 'dtype'): np.dtype,
    ('numpy', '_reconstruct'): _ARRAY.__reduce__()[0],
    ('numpy', '_frombuffer'): _ARRAY.__reduce_ex__(5)[0],
    ('numpy', 'scalar'): _ARRAY[0].__reduce__()[0],
    ('_codecs', 'encode'): lambda text, _: codecs.encode(text, 'latin-1'),
    ('__builtin__', 'bytes'): lambda: b'',
    ('collections', 'OrderedDict'): collections.OrderedDict,
}


class _InstanceDataStub:
    """Replaces mmengine's ``InstanceData`` when unpickling, and keeps only its fields."""


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package = module.partition('.')[0]
        if (package, name) == ('mmengine', 'InstanceData'):
            return _InstanceDataStub
        if (package, name) == ('__builtin__', 'set') or (package, name) == ('builtins', 'set'):
            return set
        if (package, name) not in _ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f'it would run {module}.{name}; only arrays are loaded')
        return _ALLOWED_GLOBALS[package, name]


def load_pickle(path: Path) -> Any:
    """Load lists, dicts, numbers, text and NumPy arrays, also as Python 2 wrote them."""
    with path.open('rb') as file:
        data = _DataUnpickler(file, encoding='latin-1').load()
    if isinstance(data, dict):
        return {
            key: vars(item) if isinstance(item, _InstanceDataStub) else item
            for key, item in data.items()
        }
    return data
