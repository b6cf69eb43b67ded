"""A formula's sizes meet in the ways that a tiled kernel can get wrong."""

import numpy as np
import pytest

from fpnotes import specs
from tests.tensors.verdicts import fails, passes


def attention(q, k, v):
    scores = q @ k.swapaxes(-1, -2) / 8
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def first_heads_values_past_a_tile(q, k, v):
    v = v.copy()
    v[:, :, 128:] = v[:, :1, 128:]
    return attention(q, k, v)


def first_values_in_the_last_head_of_the_last_batch(q, k, v):
    v = v.copy()
    v[1:, 1:, 128:] = v[:1, :1, 128:]
    return attention(q, k, v)


SHAPES = ["f32[b,h,s,64]"] * 3
ATTENTION = specs.formula(attention, *SHAPES)
FAULTY = [first_heads_values_past_a_tile, first_values_in_the_last_head_of_the_last_batch]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kernel", FAULTY)
def test_a_wrong_head_past_a_tile_is_found_on_every_seed(kernel, seed):
    assert fails(kernel, ATTENTION, seed, effort=0.15)


@pytest.mark.slow
def test_sound_attention_passes():
    passes(attention, ATTENTION)


@pytest.mark.parametrize("effort", [0.15, 1])
@pytest.mark.parametrize("sizes", [{}, {"h": (1, 8), "s": (64, 200)}])
def test_a_long_size_always_meets_others_above_one(sizes, effort):
    spec = specs.formula(attention, *SHAPES, sizes=sizes)
    for seed in range(20):
        drawn = [draw.sizes for draw in spec.batches(seed, effort).draws]
        assert any(plan["s"] > 128 and plan["b"] > 1 and plan["h"] > 1 for plan in drawn)
        assert all(plan[name] in some for plan in drawn for name, some in sizes.items())
