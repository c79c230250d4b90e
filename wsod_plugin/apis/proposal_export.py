"""``wsod proposals``."""

import os
import pickle
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..proposals.cached import CachedProposals
from ..utils.files import PathLike, write_file
from ..utils.images import list_images
from ..utils.parallel import map_readable_images
from .job_steps import collect_unreadable_warnings
from .summary import Summary


def write_proposals(
    images: PathLike,
    out: PathLike,
    method: str = 'selective_search',
    max_boxes: int = 2000,
    overwrite: bool = False,
) -> Summary:
    """Write proposals in mmdet's format: a pickled dict from 'directory/file' to boxes."""
    out, paths = Path(out), list_images(images)
    if out.suffix not in ('.pkl', '.pickle'):
        raise InputError(f'--out must end in .pkl, by which mmdet detects the format. Got {out}.')
    if max_boxes < 1:
        raise InputError(f'--max-boxes must be at least 1, got {max_boxes}.')
    keys = {path: '/'.join(Path(os.path.abspath(path)).parts[-2:]) for path in paths}
    if len(set(keys.values())) < len(paths):
        raise InputError(
            f'Two images below {images} have the same directory name and file name, which mmdet '
            'uses as the key.'
        )
    generator = CachedProposals(method, max_boxes)
    proposals, errors = map_readable_images(generator.for_file, paths, 'Proposals')
    entries = {
        keys[path]: {'bboxes': bboxes, 'scores': np.linspace(1, 0, len(bboxes), False, dtype='f4')}
        for path, bboxes in proposals.items()
    }
    content = pickle.dumps(entries, protocol=4)
    if out.exists() and not overwrite and out.read_bytes() != content:
        raise InputError(
            f'Output file {out} exists and differs from the proposals for method={method!r}, '
            f'max_boxes={max_boxes}. Pass --overwrite or a different --out.'
        )
    write_file(out, content)
    return Summary({'Proposals': out}, notes=collect_unreadable_warnings(errors))
