"""Thread pools with progress bars, for work that releases the GIL."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from ..errors import ImageDecodeError, InputError, format_error_list
from .allocator import trim_heap

Item = TypeVar('Item')
Result = TypeVar('Result')
_MAX_QUEUED_ITEMS = 512


def get_num_usable_cores() -> int:
    """Return the number of cores available to this process, divided among local ranks."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count()
    return max(1, (cores or 1) // int(os.environ.get('LOCAL_WORLD_SIZE', 1)))


@contextmanager
def limit_intra_op_threads() -> Iterator[None]:
    """Run each torch operation on one thread. Does nothing if torch is not imported."""
    torch = sys.modules.get('torch')
    if torch is None:
        yield
        return
    num_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(num_threads)


def track_progress(items: Iterable[Item], title: str, total: int | None = None) -> Iterable[Item]:
    """Show a progress bar on rank 0 once the iteration has taken over a second."""
    disable = os.environ.get('RANK', '0') != '0'
    return tqdm(items, title, total, unit='image', delay=1, mininterval=1, disable=disable)


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], title: str
) -> list[Result]:
    """Return ``[function(item) for item in items]``, computed with one thread per core."""

    def iterate_results() -> Iterator[Result]:
        if len(items) > _MAX_QUEUED_ITEMS:  # For few items, the page faults would cost too much.
            trim_heap()
        with ThreadPoolExecutor(get_num_usable_cores()) as pool:
            for start in range(0, len(items), _MAX_QUEUED_ITEMS):
                yield from pool.map(function, items[start : start + _MAX_QUEUED_ITEMS])

    return list(track_progress(iterate_results(), title, len(items)))


def image_map(
    function: Callable[[Item], Result], items: Sequence[Item], title: str
) -> list[Result]:
    """``thread_map`` for torch code: one item per core, or all cores for a single item."""
    if len(items) == 1:
        return [function(items[0])]
    with limit_intra_op_threads():
        return thread_map(function, items, title)


def map_readable_images(
    function: Callable[[Path], Result], paths: Sequence[Path], title: str
) -> tuple[dict[Path, Result], list[str]]:
    """Return the results for the decodable images, and an error message for each other image."""

    def try_function(path: Path) -> Result | ImageDecodeError:
        try:
            return function(path)
        except ImageDecodeError as error:
            return error

    outcomes = dict(zip(paths, image_map(try_function, paths, title), strict=True))
    results = {p: o for p, o in outcomes.items() if not isinstance(o, ImageDecodeError)}
    errors = [str(outcome) for path, outcome in outcomes.items() if path not in results]
    if not results:
        raise InputError(format_error_list('None of the images can be read', errors))
    return results, errors
