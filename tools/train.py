#!/usr/bin/env python
"""mmdet's train.py, with the plugin loaded."""

from _mmdet_script import run

if __name__ == '__main__':
    run('train.py')
