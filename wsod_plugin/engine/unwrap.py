"""Access to the objects inside model and data set wrappers."""

from collections.abc import Iterator
from typing import Any


def unwrap_model(runner: Any) -> Any:
    """Return the runner's detector, without any distributed or test-time wrapper."""
    model = runner.model
    while hasattr(model, 'module'):
        model = model.module
    return model


def iterate_leaf_datasets(dataset: Any) -> Iterator[Any]:
    """Yield the data sets inside any that concatenate or repeat them."""
    if hasattr(dataset, 'datasets'):
        for child in dataset.datasets:
            yield from iterate_leaf_datasets(child)
    elif hasattr(dataset, 'dataset'):
        yield from iterate_leaf_datasets(dataset.dataset)
    else:
        yield dataset
