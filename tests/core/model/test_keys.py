import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankband_core.model.keys import END, Layout, pack_time

integers = st.integers(-(2**63), 2**63 - 1) | st.integers(-2, 2)
standings = st.tuples(st.tuples(*[integers] * 4), integers, st.text(min_size=1, max_size=4).map(str.encode))


@given(st.lists(st.booleans(), min_size=1, max_size=4), st.lists(standings, max_size=8))
def test_the_order_of_keys_is_the_order_of_ranks(descending, standings):
    layout, width = Layout(descending), len(descending)

    def key(standing):
        columns, time, player = standing
        key = layout.key(layout.pack(columns[0], columns[1:width]) + pack_time(time) * 2 + b"metadata", player)
        assert (layout.score(key), *layout.subscores(key), layout.player(key)) == (*columns[:width], player)
        assert layout.cut_before_score(columns[0]) < key < layout.cut_after(key) <= END
        return key

    def plain(standing):
        columns, time, player = standing
        return [-value if down else value for value, down in zip(columns, descending, strict=False)], time, player

    assert sorted(standings, key=key) == sorted(standings, key=plain)


@given(st.booleans(), integers, integers)
def test_sums_are_exact_or_refused(descending, first, second):
    for layout, subscores in ((Layout([descending]), []), (Layout([descending, not descending]), [1])):
        packed = layout.pack(first, subscores), layout.pack(second, subscores)
        if -(2**63) <= first + second < 2**63:
            assert layout.add(*packed) == layout.pack(first + second, [2] * len(subscores))
        else:
            with pytest.raises(OverflowError):
                layout.add(*packed)
