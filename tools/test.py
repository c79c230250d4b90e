#!/usr/bin/env python
"""mmdet's test.py, with the plugin loaded, and --on-train to score the training images."""

import sys

from _mmdet_script import run_mmdet_script

if __name__ == '__main__':
    if '--on-train' in sys.argv:
        sys.argv.remove('--on-train')
        sys.argv += ['--cfg-options', 'test_on_train=True']
    run_mmdet_script('test.py')
