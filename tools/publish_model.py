#!/usr/bin/env python
"""Remove a checkpoint's frozen backbone and training state, as for the shipped models."""

import argparse

import _mmdet_script  # noqa: F401  (It puts the checkout on the path.)
import torch

from wsod_plugin.apis.loading import find_checkpoint
from wsod_plugin.utils.checkpoints import load_checkpoint

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('run', help='a work directory or a checkpoint')
    parser.add_argument('out', help='the .pth file to write')
    arguments = parser.parse_args()
    checkpoint = load_checkpoint(find_checkpoint(arguments.run))
    meta = {k: checkpoint['meta'][k] for k in ('wsod_format', 'inference_cfg', 'dataset_meta')}
    if not meta['inference_cfg']['model'].get('freeze_backbone'):
        parser.error('the backbone was trained, so it cannot be omitted')
    heads = {k: v for k, v in checkpoint['state_dict'].items() if not k.startswith('backbone.')}
    torch.save({'meta': meta, 'state_dict': heads}, arguments.out)
