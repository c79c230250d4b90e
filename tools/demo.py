#!/usr/bin/env python
"""Label generated scenes from their tags, then run the shipped model on sample photographs."""

from pathlib import Path

from scenes import write_scenes
from skimage import data

from wsod_plugin.cli import main
from wsod_plugin.visualization.drawing import save_image

DEMO = Path('demo')


def run_wsod(*arguments: object) -> None:
    print('\n$ wsod', *arguments, flush=True)
    main([*map(str, arguments), '--overwrite'])


if __name__ == '__main__':
    if not (DEMO / 'scenes/Annotations').exists():
        write_scenes(DEMO / 'scenes', {'train': 48})
    photos = {
        'astronaut': data.astronaut(),
        'cat': data.chelsea(),
        'motorcycle': data.stereo_motorcycle()[0],
    }
    for name, photo in photos.items():
        save_image(DEMO / 'photos' / f'{name}.jpg', photo[..., ::-1])
    run_wsod('label', DEMO / 'scenes', '--out', DEMO / 'labelled')
    run_wsod('detect', 'voc', DEMO / 'photos', '--out', DEMO / 'detected')
    print(f'\nOpen {DEMO}/labelled/report.html and {DEMO}/detected/report.html in a browser.')
