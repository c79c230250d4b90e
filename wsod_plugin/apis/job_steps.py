"""Steps that several jobs share."""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from textwrap import shorten
from typing import Any

from mmengine.logging import MMLogger

from ..datasets import TagDataset
from ..datasets.formats import read_tags
from ..datasets.formats.records import get_match_key
from ..errors import InputError, format_error_list
from ..structures.results import ImageResult, Results
from ..utils.files import PathLike, compute_file_digest
from ..utils.parallel import thread_map
from .inferencer import WSODInferencer
from .loading import read_config
from .manifest import hash_file


def get_data_source(data: PathLike, **options: Any) -> dict[str, Any]:
    """Return ``TagDataset``'s arguments for the data options that are set, with absolute paths."""
    source = {'data_root': data, **options}
    return {
        name: os.path.abspath(value) if name in ('data_root', 'images', 'boxes') else value
        for name, value in source.items()
        if value is not None
    }


def load_dataset(source: dict[str, Any], classes: Sequence[str] | None = None) -> TagDataset:
    """Read the data with its boxes, and print its summary.

    Args:
        source: ``TagDataset``'s arguments.
        classes: A trained model's class names. The labels then index these, matched by name.
    """
    metainfo = {'classes': tuple(classes)} if classes else None
    logger = MMLogger.get_current_instance()
    logger.disabled = True  # The data set logs warnings that its summary repeats.
    try:
        dataset = TagDataset(**source, metainfo=metainfo, test_mode=True)
    except InputError:
        if classes:
            _check_shared_class(source, classes)
        raise
    finally:
        logger.disabled = False
    print(dataset.summary.format_text(), flush=True)
    return dataset


def _check_shared_class(source: dict[str, Any], classes: Sequence[str]) -> None:
    """Raise ``InputError`` if the data has classes, and none is among a model's ``classes``."""
    other_keys = ('data_root', 'boxes', 'proposal_file')
    options = {name: value for name, value in source.items() if name not in other_keys}
    names = read_tags(source['data_root'], **options).classes
    if names and set(map(get_match_key, names)).isdisjoint(map(get_match_key, classes)):
        raise InputError(
            f'No class of {source["data_root"]} ({shorten(", ".join(names), 200)}) has the name of '
            f'a class of the model ({shorten(", ".join(classes), 200)}).'
        )


def get_data_paths(source: dict[str, Any], items: Iterable[dict[str, Any]]) -> Iterator[PathLike]:
    """Yield the paths that an output directory must not contain."""
    yield from (source[name] for name in ('data_root', 'images') if name in source)
    yield from (item['img_path'] for item in items)


def hash_images(paths: Sequence[PathLike]) -> list[tuple[str, str]]:
    """Return each file's absolute path and content digest. The digest is empty if unreadable."""

    def hash_image(path: PathLike) -> tuple[str, str]:
        return os.path.abspath(path), compute_file_digest(path) if os.access(path, os.R_OK) else ''

    return thread_map(hash_image, paths, 'Reading images')


def describe_items(items: Sequence[dict[str, Any]]) -> list[Any]:
    """Return everything in ``items`` that training and labeling depend on, as JSON data."""
    return [
        hash_images([item['img_path'] for item in items]),
        [(item['tags'], item.get('trusted_instances')) for item in items],
        [zlib.crc32(item['proposals'].tobytes()) for item in items if 'proposals' in item],
    ]


def describe_model(inferencer: WSODInferencer, config: PathLike | None) -> list[Any]:
    """Return everything that a loaded model's predictions depend on, as JSON data."""
    settings = config and read_config(config).to_dict()
    return [hash_file(inferencer.model.checkpoint), settings, *(inferencer.token_ratios or ())]


def build_results(
    images: Sequence[ImageResult], classes: list[str], warnings: list[str], root: Path | None = None
) -> Results:
    """Name ``images`` relative to ``root``, by default their deepest common directory."""
    paths = [os.path.abspath(str(image.path)) for image in images]
    root = Path(os.path.abspath(root or os.path.commonpath(list({*map(os.path.dirname, paths)}))))
    names = [Path(path).relative_to(root).as_posix() for path in paths]
    return Results(images, names, root, classes, warnings)


def collect_model_warnings(inferencer: WSODInferencer) -> list[str]:
    """Return a warning for each kind of class that the model has not learned reliably."""
    model, warnings = inferencer.model, []
    if names := ', '.join(inferencer.classes[label] for label in model.cooccurring_labels):
        warnings.append(
            f'The tags could not tell these classes apart: {names}. `label` gives them no boxes, '
            'and `detect` a tenth of their scores. Add images that show one without the other.'
        )
    if names := ', '.join(inferencer.classes[label] for label in model.inverted_labels):
        warnings.append(
            f'The heatmaps of these classes look inverted, so their boxes may be on the '
            f'background: {names}. Add images of the same scenes without them, or pass --boxes.'
        )
    return warnings


def collect_unreadable_warnings(errors: list[str]) -> list[str]:
    """Return one warning that lists ``errors``, if there are any."""
    return [format_error_list('Unreadable files, skipped', errors)] if errors else []


def collect_unknown_class_warnings(dataset: TagDataset) -> list[str]:
    """Return a warning that names the data's classes which are not among the model's."""
    heading, names = (
        'Classes that the model does not have, skipped',
        dataset.summary.omitted_classes,
    )
    return [format_error_list(heading, names)] if names else []
