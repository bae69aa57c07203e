import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from corrnb.export.training import crossing
from corrnb.export.weights import episode_weights
from corrnb.lerobot.statistics import of_table, pooled

tables = arrays(np.float32, st.tuples(st.integers(1, 30), st.just(2)), elements=st.floats(-1e6, 1e6, width=32))
shares = st.sampled_from([0, 0.1, 0.5, 1])


@settings(max_examples=40)
@given(st.lists(tables, min_size=1, max_size=4))
def test_streamed_statistics_are_those_of_one_table(blocks):
    streamed, direct = pooled(lambda: blocks, in_memory=0), of_table(np.concatenate(blocks))
    for name in direct:
        assert np.allclose(streamed[name], direct[name], rtol=1e-9, atol=1e-6), name


@given(st.sets(st.integers(1, 59)), st.integers(1, 70))
def test_crossing_counts_chunks_that_hold_an_action_across_a_seam(seams, horizon):
    counted = sum(any(step + 1 in seams for step in range(start, start + horizon)) for start in range(60))
    assert crossing(sorted(seams), 0, horizon) == counted


@given(st.lists(arrays(bool, st.integers(1, 12)), min_size=1, max_size=3), shares, shares)
def test_weights_can_always_be_sampled(episodes, share, before):
    flags = np.concatenate(episodes)
    weights = np.concatenate(episode_weights(episodes, 3, share, before))
    assert (weights >= 0).all() and weights.mean() == pytest.approx(1)
    if before and 0 < flags.sum() < len(flags):
        assert weights[flags].sum() / weights.sum() == pytest.approx(share)
