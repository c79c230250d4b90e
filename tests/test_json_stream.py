import json
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from wsod_plugin.utils.json_stream import encode_json_chunks, write_json

VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda values: st.lists(values) | st.dictionaries(st.text(), values),
    max_leaves=6,
)


@given(st.dictionaries(st.text(), VALUES), st.sampled_from([(', ', ': '), (',', ':')]))
def test_chunks_join_to_the_output_of_json_dumps(document, separators):
    lazy = {k: iter(v) if isinstance(v, list) else v for k, v in document.items()}
    expected = json.dumps(document, separators=separators)
    assert ''.join(encode_json_chunks(lazy, separators)) == expected


def test_an_iterator_is_not_held_in_memory(tmp_path):
    tracemalloc.start()
    try:
        write_json(
            path := tmp_path / 'a.json', {'rows': ('x' * 1000 + str(i) for i in range(5000))}
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < path.stat().st_size / 5
