"""The migration of format 1 configs and checkpoints to format 2.

A format 1 run's ``config.py`` has no version, and mmdet's loaders pass a model only the state
dict. So the detector applies ``migrate_model_cfg`` and ``rename_state_dict_keys`` itself, and both
leave format 2 input unchanged.
"""

import ast
from collections.abc import Mapping, MutableMapping
from typing import Any

import torch

_RENAMED_ARGUMENTS = {
    'AdaptiveFCRoIHead': {'examples': 'num_samples', 'channels': 'fc_out_channels'},
    'ClusterLoss': {'ignore_below': 'ignore_iou_thr'},
    'ClusterMiner': {'max_centres': 'max_num_centers'},
    'GLPHead': {'channels': 'feat_channels'},
    'RefineRoIHead': {
        'examples': 'num_samples',
        'crowd_share': 'copy_paste_prob',
        'shortlist': 'refine_topk',
    },
    'RoIPoolExtractor': {'channels': 'fc_out_channels'},
    'SSFCMFusion': {'threshold': 'mask_thr'},
    'SubImageTagHead': {'channels': 'fc_out_channels'},
    'TopShareMiner': {'share': 'ratio'},
    'TwoStreamRoIHead': {
        'examples': 'num_samples',
        'regress': 'with_reg',
        'branch_weights': 'stage_loss_weights',
    },
    'WeightedProposalLoss': {'ignore_below': 'ignore_iou_thr'},
}
_RENAMED_REGION_ARGUMENTS = {
    'threshold': 'mask_thr',
    'halo': 'bbox_margin',
    'min_mass': 'min_activation_ratio',
}
_RENAMED_KEY_PREFIXES = {
    'tag_head.layers.': 'tag_head.shared_fcs.',
    'map_head.images_seen': 'map_head.num_images_tracked',
    'map_head.tags_seen': 'map_head.tag_counts',
    'roi_head.what.': 'roi_head.fc_cls.',
    'roi_head.where.': 'roi_head.fc_det.',
    'roi_head.scorer.': 'roi_head.fc_cls.',
    'roi_head.shared.': 'roi_head.fc_obj_reg.',
    **{
        f'roi_head.{extractor}.{old}.': f'roi_head.{extractor}.{new}.'
        for extractor in ('extractor', 'branch_extractor')
        for old, new in (
            ('narrowing', 'channel_reduction'),
            ('from_cells', 'grid_fc'),
            ('from_size', 'size_fc'),
        )
    },
}


def migrate_model_cfg(model: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of a detector's settings in format 2."""
    model = _rename_arguments(model)
    head = model.get('roi_head') or {}
    if head.get('type') != 'RefineRoIHead' or not head.keys() & {'miner', 'split_regions'}:
        return model
    # The miner of RefineRoIHead became the pseudo labeler and the head's region_proposals.
    miner = {
        _RENAMED_REGION_ARGUMENTS.get(k, k): v for k, v in (head.pop('miner', 0) or {}).items()
    }
    miner.pop('type', None)
    if (split_regions := head.pop('split_regions', None)) is not None:
        miner['split_regions'] = split_regions
    if not model.get('pseudo_labeler'):
        model['pseudo_labeler'] = {
            'type': 'ConnectedRegionLabeler',
            'split_regions': head['num_classes'] == 1,
        }
        head['region_proposals'] = {
            name: miner[name] for name in _RENAMED_REGION_ARGUMENTS.values() if name in miner
        }
    model['pseudo_labeler'].update(miner)
    return model


def _rename_arguments(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    names = _RENAMED_ARGUMENTS.get(str(value.get('type')), {})
    renamed = type(value)({key: _rename_arguments(item) for key, item in value.items()})  # type: ignore[call-arg]
    for old in names.keys() & value.keys():
        renamed[names[old]] = renamed.pop(old)  # type: ignore[index,attr-defined]
    return renamed


def rename_state_dict_keys(
    state_dict: MutableMapping[str, Any], prefix: str, expected_keys: set[str]
) -> None:
    """Rename in place the format 1 keys below ``prefix`` whose new name is in ``expected_keys``."""
    for key in list(state_dict):
        for old, new in _RENAMED_KEY_PREFIXES.items():
            new_key = key.replace(prefix + old, prefix + new, 1)
            if key.startswith(prefix + old) and new_key in expected_keys:
                state_dict[new_key] = state_dict.pop(key)


def migrate_checkpoint(checkpoint: dict[str, Any]) -> None:
    """Migrate a format 1 checkpoint's metadata in place, and add the state that it implies."""
    meta, state_dict = checkpoint['meta'], checkpoint.get('state_dict', {})
    dataset_meta = meta.setdefault('dataset_meta', {})
    dataset_meta['cooccurring_labels'] = list(dataset_meta.pop('inseparable', []))
    meta['inference_cfg'] = meta.pop('wsod_recipe', None)
    meta['wsod_format'] = 2
    model = (meta['inference_cfg'] or {}).get('model', {})
    if model.get('type') not in ('WeakDetector', 'CutEnsemble'):
        return
    if (model.get('roi_head') or {}).get('type') == 'RefineRoIHead':
        model['roi_head'].setdefault('miner', {})
    labels = dataset_meta['cooccurring_labels']
    if labels:
        is_cooccurring = [label in labels for label in range(len(dataset_meta['classes']))]
        state_dict['calibration.is_cooccurring'] = torch.tensor(is_cooccurring)
    if model.get('roi_head') and meta.get('epoch', 1) <= _find_roi_stage_begin(meta.get('cfg', '')):
        state_dict['calibration.is_roi_head_untrained'] = torch.tensor(True)


def _find_roi_stage_begin(config_text: str) -> int:
    """Return the epoch at which a dumped config's ``StageHook`` starts to train ``roi_head``."""
    begins = []
    try:
        for node in ast.walk(ast.parse(config_text)):
            arguments = {k.arg: k.value for k in getattr(node, 'keywords', ())}
            is_stage = arguments.keys() == {'begin', 'heads'}
            if is_stage and 'roi_head' in ast.literal_eval(arguments['heads']):
                begins.append(ast.literal_eval(arguments['begin']))
    except (SyntaxError, ValueError):  # mmengine can dump a config that is not valid Python.
        return -1
    return min(begins, default=-1) or -1
