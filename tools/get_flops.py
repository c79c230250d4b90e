#!/usr/bin/env python
"""mmdet's get_flops.py, with the plugin loaded."""

from _mmdet_script import run_mmdet_script

if __name__ == '__main__':
    run_mmdet_script('analysis_tools/get_flops.py')
