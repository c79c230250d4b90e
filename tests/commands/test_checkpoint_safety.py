import os
from contextlib import nullcontext

import pytest
import torch

from wsod_plugin.apis.loading import find_checkpoint


@pytest.mark.parametrize('fault', ['pickle', 'config', 'version'])
def test_checkpoint_runs_no_code_and_a_later_format_is_refused(
    fault, label_job, voc, run_wsod, tmp_path
):
    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / 'created'),)

    checkpoint = torch.load(find_checkpoint(label_job[0]))
    meta = checkpoint['meta']
    if fault == 'pickle':
        meta['extra'] = CreatesDirectory()
    elif fault == 'config':
        backbone = dict(type='os.makedirs', name=str(tmp_path / 'created'))
        meta['inference_cfg']['model']['backbone'] = backbone
    else:
        meta['wsod_format'] += 1
    torch.save(checkpoint, tmp_path / 'model.pth')
    image = voc / 'VOC2007/JPEGImages/000000.jpg'
    # A pickled object is discarded, and the rest of the checkpoint loads.
    with nullcontext() if fault == 'pickle' else pytest.raises(SystemExit, match=r'model\.pth'):
        run_wsod('detect', tmp_path / 'model.pth', image, '--out', tmp_path / 'out')
    assert not (tmp_path / 'created').exists()
