"""Reloading and repeating the job that ``wsod label`` recorded. It imports without torch."""

import ast
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..datasets.formats import read_results
from ..errors import InputError
from ..registration import register_all_modules
from ..structures.results import Results
from ..utils.cache_directory import get_cache_root
from ..utils.files import MANIFEST_NAME, PathLike, write_file
from .manifest import CORRECTIONS_NAME, Manifest, compute_json_digest, read_manifest
from .summary import Summary

_DATA_OPTIONS = ('split', 'images', 'format', 'image_column', 'tag_column', 'tag_separator')


def load_results(directory: PathLike) -> Results:
    """Return the results that ``wsod label`` wrote to ``directory``, in format 1 or 2."""
    _read_label_manifest(Path(directory))
    return read_results(Path(directory, 'detections.json'))


def retrain(
    directory: PathLike,
    device: str | None = None,
    on_progress: Callable[[str, float], None] | None = None,
) -> Summary:
    """Repeat the ``label`` job of ``directory`` with its ``corrections.json`` as ``--boxes``.

    The job runs with ``warm_start``, so it continues the directory's instance head. Results that
    came from ``--model`` are replaced by those of a newly trained default model.

    Args:
        directory: The output directory of ``wsod label``.
        device: A torch device name. The default is a GPU if there is one.
        on_progress: Called with the name of a stage and its completed fraction.
    """
    corrections_path = Path(directory, CORRECTIONS_NAME)
    arguments = _read_label_manifest(Path(directory)).arguments
    remedy = f'Run `wsod label DATA --boxes {corrections_path} --out NEW_DIRECTORY`.'
    if not corrections_path.is_file():
        raise InputError(f'{corrections_path} does not exist. Accept an image in `wsod review`.')
    if 'data' not in arguments:
        raise InputError(f'{directory} does not record the arguments of its job. {remedy}')
    if _is_customized(arguments) and not _get_approval_path(arguments).exists():
        raise InputError(
            f'{directory} records a --config or --cfg-options that has not been run with this '
            f'cache, and a config can run code. {remedy}'
        )
    try:
        cfg_options = ast.literal_eval(arguments.get('cfg_options', '{}'))
    except (ValueError, SyntaxError) as error:
        raise InputError(f'The cfg_options of {directory} are not literals. {remedy}') from error

    register_all_modules()
    from .labeling import label

    return label(
        arguments['data'],
        directory,
        arguments.get('config'),
        cfg_options=cfg_options,
        overwrite=True,
        boxes=corrections_path,
        device=device,
        warm_start=True,
        on_progress=on_progress,
        **{name: arguments[name] for name in _DATA_OPTIONS if name in arguments},
    )


def record_arguments(
    source: dict[str, Any], config: PathLike | None, cfg_options: dict[str, Any]
) -> dict[str, Any]:
    """Return the arguments of a ``label`` job as JSON data, independent of the working directory.

    A manifest can come from anyone, and a config can run code. So the user's cache notes that
    they named this ``config`` and ``cfg_options`` themselves, and ``retrain`` requires the note.
    """
    arguments = {name: source[name] for name in _DATA_OPTIONS if name in source}
    arguments['data'] = source['data_root']
    if config:
        arguments['config'] = os.path.abspath(config) if os.path.isfile(config) else str(config)
    if cfg_options:
        options = dict(cfg_options)
        if options.get('load_from') and os.path.isfile(options['load_from']):
            options['load_from'] = os.path.abspath(options['load_from'])
        arguments['cfg_options'] = repr(options)  # JSON would turn tuples into lists.
    if _is_customized(arguments):
        write_file(_get_approval_path(arguments), '')
    return arguments


def _is_customized(arguments: dict[str, Any]) -> bool:
    return 'config' in arguments or 'cfg_options' in arguments


def _get_approval_path(arguments: dict[str, Any]) -> Path:
    digest = compute_json_digest([arguments.get('config'), arguments.get('cfg_options')])
    return get_cache_root() / 'approved_configs' / digest


def _read_label_manifest(directory: Path) -> Manifest:
    manifest = read_manifest(directory / MANIFEST_NAME)
    if not (manifest and manifest.command == 'label' and (directory / 'detections.json').exists()):
        raise InputError(f'{directory} does not hold the results of `wsod label`.')
    return manifest
