import os

import color_segmenter  # noqa: F401  (It registers itself.)
import hypothesis
import numpy as np
import pytest
import torch
from mmengine.registry import init_default_scope
from scenes import write_scenes

hypothesis.settings.register_profile(
    'quick', max_examples=30, derandomize=True, deadline=None, database=None
)
hypothesis.settings.load_profile('quick')


@pytest.fixture(scope='session', autouse=True)
def use_temporary_cache(tmp_path_factory):
    os.environ['WSOD_CACHE'] = str(tmp_path_factory.mktemp('cache'))


@pytest.fixture(autouse=True)
def set_seeds():
    init_default_scope('mmdet')
    torch.manual_seed(0)
    np.random.seed(0)


@pytest.fixture(scope='session')
def voc(tmp_path_factory):
    """A directory like data/VOCdevkit, of generated scenes."""
    root = tmp_path_factory.mktemp('VOCdevkit')
    write_scenes(root / 'VOC2007', {'train': 24, 'val': 7}, height=96, width=128)
    return root


@pytest.fixture(params=['cpu', 'cuda'])
def device(request):
    if request.param == 'cuda' and not torch.cuda.is_available():
        pytest.skip('needs a GPU')
    return torch.device(request.param)
