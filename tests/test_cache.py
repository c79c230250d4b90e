import errno
from pathlib import Path

import pytest
import torch

from wsod_plugin.errors import InputError
from wsod_plugin.utils.cache import Cache
from wsod_plugin.utils.cache_directory import clear_cache, get_cache_sizes


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv('WSOD_CACHE', str(tmp_path))


def fetch(value, settings=1):
    return Cache('cuts', settings).fetch('abcd', lambda: {'x': torch.tensor([value])})['x'].item()


def test_an_entry_is_reused_under_the_same_settings_only():
    assert (fetch(1), fetch(2), fetch(3, settings=2)) == (1, 1, 3)


@pytest.mark.parametrize('kept', [0, 10, -1])
def test_a_cut_off_entry_is_made_again(kept):
    fetch(1)
    path = Cache('cuts', 1).get_path('abcd')
    path.write_bytes(path.read_bytes()[:kept])
    assert fetch(2) == 2


def test_a_full_disk_leaves_nothing_behind(monkeypatch):
    def fill_up(path, content):
        path.write_text('half')
        raise OSError(errno.ENOSPC, 'No space left on device')

    monkeypatch.setattr(Path, 'write_bytes', fill_up)
    with pytest.raises(InputError, match=r'No space.*WSOD_CACHE'):
        fetch(1)
    assert sum(get_cache_sizes().values()) == 0


def test_a_job_that_will_not_fit_says_so():
    with pytest.raises(InputError, match='GB free'):
        Cache('features', 1).require_space(10**18)


def test_clearing_spares_other_files(tmp_path):
    fetch(1)
    (own := tmp_path / 'cuts/notes.txt').write_text('mine')
    assert get_cache_sizes()['cuts'] > 0
    clear_cache()
    assert get_cache_sizes()['cuts'] == 0 and own.exists()
