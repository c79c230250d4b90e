"""Adaptation of a method's config to a user's data."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from ..datasets import TagDataset
from ..errors import InputError

_PROPOSAL_KEY = 'proposal_file'


def get_leaf_dataset_cfg(dataset_cfg: dict[str, Any]) -> dict[str, Any]:
    """Return the first data set inside any wrappers that repeat or concatenate."""
    while 'datasets' in dataset_cfg or 'dataset' in dataset_cfg:
        is_concat = 'datasets' in dataset_cfg
        dataset_cfg = dataset_cfg['datasets'][0] if is_concat else dataset_cfg['dataset']
    return dataset_cfg


def split_proposal_option(cfg_options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Separate the ``proposal_file`` of any data set from the other options, dotted or nested.

    Returns:
        ``{'proposal_file': value}`` or an empty dict, and the remaining options.
    """
    proposal_option, other_options = {}, {}
    for key, value in cfg_options.items():
        if str(key).rpartition('.')[2] == _PROPOSAL_KEY:
            proposal_option[_PROPOSAL_KEY] = value
        elif isinstance(value, Mapping) and value:
            nested_option, remainder = split_proposal_option(value)
            proposal_option.update(nested_option)
            other_options.update({key: remainder} if remainder else {})
        else:
            other_options[key] = value
    return proposal_option, other_options


def resolve_proposal_file(
    proposal_option: dict[str, Any], data: str, config: Config | None = None
) -> dict[str, str]:
    """Return ``TagDataset``'s absolute ``proposal_file`` argument, or an empty dict.

    The option overrides the config's training data set. A relative path is searched for in the
    data's directory, in the config's ``data_root``, and in the working directory.
    """
    dataset_cfg = get_leaf_dataset_cfg(config.train_dataloader.dataset) if config else {}
    name = {**dataset_cfg, **proposal_option}.get(_PROPOSAL_KEY)
    if not name:
        return {}
    data_directory = data if os.path.isdir(data) else os.path.dirname(data)
    roots = (data_directory, dataset_cfg.get('data_root') or '', '')
    candidates = list(dict.fromkeys(os.path.abspath(Path(root, name)) for root in roots))
    for path in candidates:
        if os.path.exists(path):
            return {_PROPOSAL_KEY: path}
    raise InputError(f'proposal_file={str(name)!r} does not exist. Tried {", ".join(candidates)}.')


def check_dataloaders(config: Config, name: object) -> None:
    """Raise ``InputError`` unless ``config`` has the pipelines that training and labeling need."""
    for key in ('train_dataloader', 'test_dataloader'):
        if 'pipeline' not in get_leaf_dataset_cfg((config.get(key) or {}).get('dataset', {})):
            raise InputError(f'Config {name} has no {key} with a dataset pipeline.')


def replace_dataset_cfg(config: Config, source: dict[str, Any], dataset: TagDataset) -> None:
    """Make ``config`` train and test on ``source``, with heads for the classes of ``dataset``.

    Wrappers that repeat or balance the training set stay. A concatenation becomes one data set.
    """
    classes = dataset.metainfo['classes']
    dataset_cfg = {'type': 'TagDataset', **source, 'metainfo': {'classes': classes}}

    def replace_leaf(cfg: dict[str, Any]) -> dict[str, Any]:
        if 'datasets' in cfg:
            return replace_leaf(cfg['datasets'][0])
        if 'dataset' in cfg:
            return {**cfg, 'dataset': replace_leaf(cfg['dataset'])}
        return {**dataset_cfg, 'test_mode': False, 'pipeline': cfg['pipeline']}

    test_pipeline = get_leaf_dataset_cfg(config.test_dataloader.dataset)['pipeline']
    config.train_dataloader.dataset = replace_leaf(config.train_dataloader.dataset)
    config.test_dataloader.dataset = {**dataset_cfg, 'test_mode': True, 'pipeline': test_pipeline}
    set_num_classes(config.model, len(classes))
    config.val_dataloader = config.val_evaluator = config.val_cfg = None
    config.test_evaluator = [{'type': 'TagMetric'}]
    if any(dataset.get_data_info(index)['instances'] for index in range(len(dataset))):
        config.test_evaluator += [{'type': 'VOCMetric'}, {'type': 'CorLocMetric'}]


def set_num_classes(cfg: Any, num_classes: int) -> None:
    """Set every ``num_classes`` in a model's config."""
    if isinstance(cfg, dict):
        if 'num_classes' in cfg:
            cfg['num_classes'] = num_classes
        cfg = list(cfg.values())
    for value in cfg if isinstance(cfg, list | tuple) else ():
        set_num_classes(value, num_classes)
