"""Build-time checks that a detector's components work together."""

from typing import Any

from ...errors import InputError
from ..image_heads import BaseImageHead
from ..roi_heads import BaseInstanceHead
from ..task_modules import BasePseudoLabeler

_BASE_CLASSES = {
    'tag_head': BaseImageHead,
    'map_head': BaseImageHead,
    'pseudo_labeler': BasePseudoLabeler,
    'roi_head': BaseInstanceHead,
}
_PROVIDERS = {
    'heatmaps': 'map_head',
    'proposal_scores': 'map_head',
    'pseudo_instances': 'pseudo_labeler',
}


def check_components(components: dict[str, Any]) -> None:
    """Raise ``InputError``, naming both sides, if these components cannot be combined."""

    def describe(name: str) -> str:
        return f'{name}={type(components[name]).__name__ if components[name] else None}'

    for name, base_class in _BASE_CLASSES.items():
        if components[name] and not isinstance(components[name], base_class):
            raise InputError(f'{describe(name)} is not a subclass of {base_class.__name__}.')
    heads = [name for name in ('tag_head', 'map_head', 'roi_head') if components[name]]
    if not heads:
        raise InputError('WeakDetector needs a tag_head, a map_head or a roi_head.')
    for name in heads[1:]:
        counts = components[heads[0]].num_classes, components[name].num_classes
        if counts[0] != counts[1]:
            raise InputError(
                f'{describe(heads[0])} has num_classes={counts[0]}, but {describe(name)} has '
                f'num_classes={counts[1]}.'
            )

    available = {'proposals', *getattr(components['map_head'], 'provides', ())}
    available |= {'pseudo_instances'} if components['pseudo_labeler'] else set()
    consumers = ['pseudo_labeler', 'roi_head' if components['roi_head'] else 'postprocessor']
    for name in consumers:
        for missing in sorted(set(getattr(components[name], 'requires', ())) - available):
            provider = describe(_PROVIDERS.get(missing, 'map_head'))
            raise InputError(
                f'{describe(name)} requires {missing}, which {provider} does not provide.'
            )
    reads_instances = 'pseudo_instances' in getattr(components['roi_head'], 'requires', ())
    if components['pseudo_labeler'] and not reads_instances:
        raise InputError(
            f'{describe("pseudo_labeler")} would have no effect: {describe("roi_head")} does not '
            'read pseudo_instances.'
        )
