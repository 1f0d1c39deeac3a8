import numpy as np
import pytest

from wasn_spp.dsp.bands import LOW_BANDS
from wasn_spp.dsp.likeness import Likeness, envelopes

CORRELATIONS, CONTRASTS = slice(2, 10), slice(10, 12)


def measured(own_gain, blocks=1, gain=1.0, own_is_theirs=True):
    """A lead's speech reaches this device at a quarter, and in turns the device hears speech that it calls its own."""
    rng, likeness = np.random.default_rng(0), Likeness()
    likeness.follow(["a"])
    there, other = rng.lognormal(6, 1.5, (2, 200, LOW_BANDS))
    own = np.arange(200) // 20 % 2
    here = np.where(own[:, None], own_gain * (there if own_is_theirs else other), 0.25 * there)
    here, there = (envelopes(g * x, 10 * np.log10(x[:, None])) for g, x in ((gain, here), (1, there)))
    for rows in np.arange(200).reshape(-1, blocks):
        likeness.learn(here[rows], there[rows, None], np.ones((blocks, 1)), own[rows])
    return likeness.measure()[0]


@pytest.mark.parametrize("blocks", [1, 8])
@pytest.mark.parametrize(("own_gain", "contrast_db"), [(0.25, 0), (2.5, 10)])
def test_contrast_is_the_change_of_level_between_a_talkers_speech_and_the_devices_own(own_gain, contrast_db, blocks):
    assert measured(own_gain, blocks)[CONTRASTS] == pytest.approx(contrast_db, abs=0.01)


def test_envelopes_correlate_only_while_both_devices_hear_one_source():
    assert measured(0.25)[CORRELATIONS] == pytest.approx(10, abs=0.01)
    theirs, own = measured(0.25, own_is_theirs=False)[CORRELATIONS].reshape(4, 2)[:2]
    assert theirs == pytest.approx(10, abs=0.01) and own == pytest.approx(0, abs=1.5)


def test_microphone_gain_changes_no_figure():
    np.testing.assert_allclose(measured(2.5, gain=1e-6), measured(2.5), atol=0.01)


def test_a_talker_who_was_never_heard_has_finite_figures():
    likeness = Likeness()
    likeness.follow(["a", "b"])
    assert np.isfinite(likeness.measure()).all()
