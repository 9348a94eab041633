from collections import Counter
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import exactbayes as eb
from exactbayes.data.groups import ranking
from exactbayes.data.groups.grouping import group_rows
from exactbayes.data.groups.text_kernels import fingerprint

ENDINGS = st.one_of(st.text("a\0é", max_size=20), st.text(max_size=3))


def keys_by_row(column):
    """Each row's key as the compiled grouping sees it, and all the keys in its order."""
    with patch("exactbayes.data.groups.grouping._FEWEST_COMPILED_TEXTS", 0):
        grouping = group_rows([column])
    keys = grouping.keys(np.arange(grouping.size))[0].to_pylist()
    return [keys[slot] for slot in grouping.slots(slice(0, len(column)))], keys


@given(
    st.sampled_from(["", "é", "a long common start "]),
    st.lists(ENDINGS, min_size=1),
    st.integers(0, 5),
    st.sampled_from([pa.string(), pa.large_string()]),
)
def test_every_text_finds_its_sorted_key(start, endings, cut, kind):
    texts = [start + ending for ending in endings] * 2
    sliced = pa.array(["unused", *texts], kind)[1:]
    by_row, keys = keys_by_row(pa.chunked_array([sliced[:cut], sliced[cut:]]))
    assert (by_row, keys) == (texts, sorted(set(texts)))


@given(st.sampled_from(["", "é", "a long common start "]), st.lists(ENDINGS, min_size=1))
def test_ranks_by_leading_bytes_are_those_of_sorting(start, endings):
    texts = [start + x for x in (*endings, *endings[::2], *("eight bytes" + x for x in endings))]
    with patch.object(ranking, "_FEW_TEXTS", 0):
        ranks = ranking.dense_ranks(pa.array(["unused", *texts], pa.large_string())[1:])
    assert ranks.tolist() == [*map(sorted(set(texts)).index, texts)]


def test_texts_with_one_fingerprint_stay_apart():
    def print_of(text):
        padded, prints = text + bytes(8), np.empty((1, 2), np.uint64)
        words = np.ndarray(len(text) + 1, np.uint64, padded, strides=(1,))
        fingerprint(np.array([0, len(text)]), words, prints)
        return int(prints[0, 0])

    # The last word enters by exclusive or, so it can cancel whatever the first word did.
    heads = (b"%08d" % k for k in range(100_000))
    twins = (head + print_of(head + bytes(8)).to_bytes(8, "little") for head in heads)
    first, second = [text for text in twins if text.isascii()][:2]
    assert print_of(first) == print_of(second)
    texts = [first.decode(), second.decode(), first.decode()]
    assert keys_by_row(pa.chunked_array([texts])) == (texts, sorted(texts[:2]))


@pytest.mark.slow
def test_a_long_table_of_text_keys_with_gaps():
    labels = [None, "", *(f"{k % 7} customer {k}" for k in range(300_000))]
    picks = np.random.default_rng(0).integers(0, len(labels), 3_000_000)
    data = pa.table({"y": picks % 2, "g": pa.array(labels).take(picks)})
    post = eb.fit("y ~ Bernoulli(p)", data, by="g", missing="drop")
    counts = Counter(labels[pick] for pick in picks.tolist())
    assert post.dropped == counts.pop(None) > 0
    assert list(zip(post.groups, post.statistics["n"], strict=True)) == sorted(counts.items())
