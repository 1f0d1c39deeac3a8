from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from wasn_spp.dsp.bands import LOW_BANDS
from wasn_spp.dsp.mixing import Crosstalk, ReceivedPower, Sources, running_mean

BATCHES = pytest.mark.parametrize("blocks", [1, 8])
NOISE = np.ones((1, LOW_BANDS), "f4")


def sources_of(rng, activity):
    cells = (activity[..., None] * rng.lognormal(6, 1.5, (*activity.shape, LOW_BANDS))).astype("f4")
    return Sources(np.repeat(cells[:, :, None], 4, 2), np.stack([cells, 0 * cells], 2))


def batches(count, blocks):
    return np.arange(count // blocks * blocks).reshape(-1, blocks)


def mixed(gains, sources):
    return (gains * sources.cells[:, :, 0]).sum(1) + NOISE


def fitted(rng, gains, blocks):
    fit = Crosstalk()
    fit.follow(["a", "b"], np.ones((2, LOW_BANDS)))
    for numbers in batches(300, blocks):
        activity = np.eye(2, dtype="f4")[numbers // 20 % 2]
        sources = sources_of(rng, activity)
        fit.learn(sources.cells, mixed(gains, sources), NOISE, activity)
    return fit


def error_db(fit, rng, gains):
    sources = sources_of(rng, np.ones((2, len(gains)), "f4"))
    return np.abs(fit.explain(sources, NOISE)[:, 0] - 10 * np.log10(mixed(gains, sources))).mean()


@settings(derandomize=True, max_examples=30, deadline=None)
@given(arrays("f4", array_shapes(min_dims=2, max_dims=3), elements=st.floats(-9, 9, width=32)), st.floats(0, 1))
def test_a_running_mean_of_several_blocks_is_the_recursion_block_by_block(rows, decay):
    expected = list(accumulate(rows, lambda mean, row: decay * mean + (1 - decay) * row))
    np.testing.assert_allclose(running_mean(rows[0], rows[1:], decay), expected, atol=1e-4)


@BATCHES
def test_crosstalk_gains_are_recovered_and_kept_when_another_talker_leaves(blocks):
    rng = np.random.default_rng(0)
    gains = np.array([[0.3], [0.02]]) * rng.lognormal(0, 0.5, (2, LOW_BANDS))
    fit = fitted(rng, gains, blocks)
    assert error_db(fit, rng, gains) < 0.5
    fit.follow(["b"], np.ones((1, LOW_BANDS)))
    assert error_db(fit, rng, gains[1:]) < 0.5


@BATCHES
def test_two_seconds_of_an_unknown_talker_are_not_learned(blocks):
    rng, gains = np.random.default_rng(0), np.full((2, LOW_BANDS), 0.1)
    fit, activity = fitted(rng, gains, blocks), np.array([[1, 0]] * blocks, "f4")
    for _ in batches(32, blocks):
        sources = sources_of(rng, activity)
        fit.learn(sources.cells, mixed(20 * gains, sources), NOISE, activity)
    assert error_db(fit, rng, gains) < 1


@BATCHES
@pytest.mark.parametrize("together", [False, True])
def test_received_powers_are_recovered_and_outlast_a_long_silence(together, blocks):
    rng, powers, received = np.random.default_rng(0), np.array([4.0, 1.0]), ReceivedPower()
    received.follow([1, 2])
    for numbers in batches(3000, blocks):
        activity = np.ones((blocks, 2)) if together else np.eye(2)[numbers // 30 % 2]
        activity[:, 1] *= numbers < 600
        loudness = activity * rng.exponential(size=(blocks, 2))
        received.learn(loudness, activity, loudness @ powers + rng.normal(0, 0.3, blocks))
    np.testing.assert_allclose(received.solve(), powers, rtol=0.1)
