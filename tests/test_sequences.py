import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wsod_plugin.utils.parallel import thread_map
from wsod_plugin.utils.sequences import MappedSequence, PackedMapping, RecordPacker


@given(st.lists(st.integers(), max_size=10), st.slices(12))
def test_mapped_sequence_equals_mapped_list(numbers, selection):
    view, expected = MappedSequence(str, numbers), list(map(str, numbers))
    assert list(view) == [view[index] for index in range(-len(view), 0)] == expected
    assert list(view[selection]) == expected[selection]
    with pytest.raises(IndexError):
        view[len(numbers)]


def test_index_error_in_function_does_not_truncate_iteration():
    with pytest.raises(IndexError):
        list(MappedSequence('ab'.__getitem__, [0, 5, 1]))


def test_unpacked_records_are_independent_copies():
    packer = RecordPacker()
    records = MappedSequence(packer.unpack, [packer.pack({'tags': [1]})])
    records[0]['tags'].append(2)
    assert list(records) == [{'tags': [1]}]


@given(st.sets(st.text()), st.sampled_from([0, 127, 128, 129, 300]), st.lists(st.text()))
def test_packed_mapping_equals_dict(keys, extra_count, other_keys):
    expected = {key: key * 2 for key in (*keys, *map(str, range(extra_count)))}
    mapping = PackedMapping(expected.__getitem__, iter(expected))
    assert list(mapping.items()) == sorted(expected.items()) and len(mapping) == len(expected)
    for key in (*other_keys, *expected):
        assert mapping.get(key) == expected.get(key)


@given(st.lists(st.integers(0, 50_000), max_size=8))
def test_records_of_any_size_are_restored_in_any_order(sizes):
    packer, records = RecordPacker(), list(map(random.Random(0).randbytes, sizes))
    packed = thread_map(packer.pack, records, 'Packing')
    assert list(map(packer.unpack, reversed(packed))) == records[::-1]


def test_content_shared_with_the_first_record_takes_little_space():
    packer, shared = RecordPacker(), random.Random(0).randbytes(1000)
    assert len([packer.pack((shared, index)) for index in range(2)][1]) < 100
