"""Registration of the plugin's components in mmdet's registries."""

import importlib

# compat comes first: with mmcv-lite, mmdet.models cannot be imported without it.
_MODULES = (
    'compat',
    'datasets.holdout_sampler',
    'datasets.samplers',
    'datasets.tag_datasets',
    'datasets.transforms',
    'models',
    'evaluation',
    'visualization.visualizer',
    'engine',
)


def register_all_modules() -> None:
    """Import every module that registers a component. Repeated calls have no effect."""
    for name in _MODULES:
        importlib.import_module(f'{__package__}.{name}')
