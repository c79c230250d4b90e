"""Matching a split's name against the names of files, directories, worksheets and cells."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from .records import split_words

Item = TypeVar('Item')
_SPLIT_SPELLINGS = {
    'train': ('train', 'training', 'trainset', 'trainingset'),
    'val': ('val', 'valid', 'validation', 'validate', 'valset', 'dev'),
    'test': ('test', 'testing', 'testset', 'holdout'),
    'trainval': ('trainval',),
    'eval': ('eval', 'evaluation'),
}
_SPLIT_KINDS = {word: kind for kind, words in _SPLIT_SPELLINGS.items() for word in words}


def _join_words(name: str) -> str:
    """Return the words of ``name`` with spaces around each, and ``train_val`` as one."""
    return re.sub(
        r' train(ing)? (and )?val(id|idation)? ', ' trainval ', f' {" ".join(split_words(name))} '
    )


@functools.lru_cache(maxsize=4096)
def get_split_kind(name: str) -> str | None:
    """Return the split, such as 'train' or 'val', that a word of ``name`` spells, or None."""
    return next(
        (_SPLIT_KINDS[word] for word in _join_words(name).split() if word in _SPLIT_KINDS), None
    )


def select_split(
    items: Iterable[Item], split: str, get_names: Callable[[Item], Sequence[str]]
) -> list[Item]:
    """Return the items with a name that matches ``split`` best.

    An equal name beats one that contains ``split`` as whole words (``instances_val2017``), which
    beats another spelling (``valid`` for ``val``). Case is ignored. ``trainval`` is not ``val``.
    """
    split_text = _join_words(split)

    @functools.cache
    def rank_name(name: str) -> int:
        text = _join_words(name)
        if split_text in text:
            return 3 if split_text == text else 2
        kind = _SPLIT_KINDS.get(split_text.strip())
        return int(kind is not None and kind == get_split_kind(name))

    ranked_items = [(max(map(rank_name, get_names(item)), default=0), item) for item in items]
    best_rank = max((rank for rank, _ in ranked_items), default=0)
    return [item for rank, item in ranked_items if rank == best_rank > 0]


def select_split_files(paths: Iterable[Path], split: str, root: Path) -> list[Path]:
    """Return the paths that are in a directory named for ``split``, below ``root``."""
    return select_split(paths, split, lambda path: path.parts[len(root.parts) : -1])
