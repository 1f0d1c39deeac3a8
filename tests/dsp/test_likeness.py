import numpy as np
import pytest

from wasn_spp.dsp.bands import LOW_BANDS
from wasn_spp.dsp.likeness import JUMP, KEPT_BLOCKS, SOUND, compare

BLOCKS = 2 * KEPT_BLOCKS
OWN = np.arange(BLOCKS) >= KEPT_BLOCKS
CORRELATIONS, STEP = slice(17, 27), 13  # places among the figures


def measured(balance, gain=1.0, own_is_theirs=True):
    """A lead's speech reaches this device times `balance`, and from halfway the device calls the speech its own."""
    there, other = np.random.default_rng(0).lognormal(6, 1.5, (2, BLOCKS, SOUND[0] - 1, LOW_BANDS))
    here = np.reshape(balance, (-1, 1, 1)) * np.where(OWN[:, None, None] & (not own_is_theirs), other, there)
    sounds = [np.hstack([10 * np.log10(x), g * x.mean(1, keepdims=True)]) for g, x in ((gain, here), (1, there))]
    summary, course = compare(np.stack(sounds, 1, dtype="f4")[None], np.array([[~OWN, OWN]], "f4"))
    return summary[0], course[0]


@pytest.mark.parametrize(("own_balance", "change_db"), [(0.25, 0), (2.5, 10)])
def test_the_change_of_balance_between_a_talkers_speech_and_the_devices_own_is_measured(own_balance, change_db):
    assert measured(np.where(OWN, own_balance, 0.25))[0][JUMP] == pytest.approx(change_db, abs=0.2)


def test_a_newcomer_makes_a_step_and_a_walker_who_gets_as_close_does_not():
    sudden, gradual = (measured(x)[1][:, STEP] for x in (np.where(OWN, 2.5, 0.25), np.geomspace(0.25, 2.5, BLOCKS)))
    assert sudden.argmax() == KEPT_BLOCKS and sudden.max() > 10 * np.abs(gradual).max()


def test_envelopes_correlate_only_while_both_devices_hear_one_source():
    assert measured(0.25)[0][CORRELATIONS] == pytest.approx(10, abs=1)
    theirs, own = measured(0.25, own_is_theirs=False)[0][CORRELATIONS].reshape(5, 2)[:2]
    assert theirs == pytest.approx(10, abs=1) and own == pytest.approx(0, abs=1.5)


def test_microphone_gain_changes_no_figure():
    for quiet, usual in zip(measured(2.5, gain=1e-9), measured(2.5), strict=True):
        np.testing.assert_allclose(quiet, usual, atol=0.05)


def test_a_talker_who_was_never_heard_has_finite_figures():
    figures = compare(np.zeros((2, BLOCKS, 2, *SOUND), "f4"), np.zeros((2, 2, BLOCKS), "f4"))
    assert all(np.isfinite(part).all() for part in figures)
