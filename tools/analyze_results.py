#!/usr/bin/env python
"""mmdet's analyze_results.py, with the plugin loaded."""

from _mmdet_script import run_mmdet_script

if __name__ == '__main__':
    run_mmdet_script('analysis_tools/analyze_results.py')
