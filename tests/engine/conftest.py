import pytest
from helpers import build_tiny_config, train


@pytest.fixture(scope='session')
def map_refine(voc, tmp_path_factory):
    """The runner of a trained MapRefine with a segmenter. All its checkpoints are kept."""
    changes = {
        'optim_wrapper.paramwise_cfg': dict(custom_keys=dict(map_head=dict(lr_mult=30))),
        'model.backbone.fc_norm': True,
        'default_hooks.checkpoint.max_keep_ckpts': 11,
    }
    work_dir = tmp_path_factory.mktemp('map_refine')
    return train(build_tiny_config('map_refine_sam_dinov2s_voc', voc, work_dir, **changes))
