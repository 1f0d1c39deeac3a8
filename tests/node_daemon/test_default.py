"""The default method with its shipped models, in real nodes on the in-memory network."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests import meetings
from tests.meetings import labels_kept, listen, speaker, speech_until_found_s
from tests.scenes import make_scene
from wasn_spp.dsp import trained
from wasn_spp.dsp.stft import BLOCK_S, HOP_S
from wasn_spp.node_daemon.methods.default.method import DefaultMethod
from wasn_spp.tools.lab.scoring import auc

TURNS = [(0, 0.5, 3.5), (1, 4, 7), (2, 7.5, 10.5), (0, 11, 13), (1, 13.3, 15), (2, 15.3, 17)]


@cache
def meeting(rate=16000):
    scene = make_scene(3, 4, 17, turns=TURNS, rate=rate, snr_db=12)
    return scene, listen(scene)


@pytest.mark.parametrize("rate", [8000, 16000])
def test_each_talker_gets_one_row_that_follows_them_and_not_their_neighbours(rate):
    scene, outcome = meeting(rate)
    assert [speaker(outcome, start + 1.5, end) for _, start, end in TURNS] == ["t1", "t2", "t3"] * 2
    late = slice(round(11 / HOP_S), None)
    for row in range(3):
        assert auc(outcome.spp[row, late], scene.present[row, late]) > 0.93
        assert outcome.activity[row, late][~scene.turns[row, late]].mean() < 0.1
    assert outcome.membership.argmax(1)[:3].tolist() == [0, 1, 2]


def test_every_device_decides_alike():
    scene, outcome = meeting()
    other = listen(scene, subscriber="dev3")
    assert other.talkers == outcome.talkers
    np.testing.assert_array_equal(other.spp, outcome.spp)


def test_a_device_whose_subscriber_comes_late_soon_agrees():
    class Late(DefaultMethod):
        def conclude(self, block, means, table, wanted):
            return super().conclude(block, means, table, wanted if block * BLOCK_S > 9 else ())

    scene, outcome = meeting()
    after = slice(round(12 / HOP_S), None)
    assert np.abs(listen(scene, method=Late).spp - outcome.spp)[:, after].mean() < 0.01


def test_microphone_gain_makes_no_difference():
    scene, outcome = meeting()
    scaled = listen(
        replace(scene, recordings=[x * g for x, g in zip(scene.recordings, [0.01, 7, 0.3, 20], strict=True)])
    )
    assert scaled.talkers == outcome.talkers
    assert np.abs(scaled.spp - outcome.spp).mean() < 0.003


def test_cutting_the_recordings_short_changes_nothing_100_ms_before_the_cut():
    scene, outcome = meeting()
    cut_s = 9.03
    short = listen(replace(scene, recordings=[x[:, : round(cut_s * scene.rate)] for x in scene.recordings]))
    kept = int((cut_s - 0.1) / HOP_S)
    np.testing.assert_array_equal(short.spp[:, :kept], outcome.spp[: len(short.spp), :kept])
    assert not outcome.spp[len(short.spp) :, :kept].any()


def test_a_known_count_is_never_exceeded():
    assert listen(meeting()[0], talker_count=2).talkers == ["t1", "t2"]


def test_one_device_follows_everybody_as_one_talker():
    outcome = listen(make_scene(2, 1, 8, turns=[(0, 0.5, 4), (1, 5, 8)]))
    assert outcome.talkers == ["t1"]
    assert [speaker(outcome, 2, 4), speaker(outcome, 4.4, 4.9), speaker(outcome, 5, 8)] == ["t1", None, "t1"]


def test_people_who_all_speak_at_once_are_counted():
    assert len(listen(make_scene(3, 5, 10, turns="all", snr_db=10)).talkers) == 3


@pytest.mark.parametrize("during", ["silence", "speech"])
def test_a_newcomer_is_found_within_2_s_and_the_first_talker_keeps_their_label(during):
    scene = meetings.newcomer(15, during)
    outcome = listen(scene)
    assert outcome.talkers == ["t1", "t2"]
    assert speech_until_found_s(scene, outcome, 1) < 2
    assert speaker(outcome, 25.5, 28) == "t1"


@pytest.mark.parametrize("seconds", [15, 25])
def test_a_talker_who_walks_across_the_room_keeps_their_label(seconds):
    outcome = listen(meetings.walker(seconds))
    assert outcome.talkers == ["t1"]
    assert speaker(outcome, seconds - 3, seconds) == "t1"


def test_four_at_a_table_with_a_quiet_guest_give_four_labels():
    assert len(listen(meetings.table_with_guest(40)).talkers) == 4


@pytest.mark.parametrize("seed", range(2))
def test_people_who_join_in_after_a_neighbours_monologue_do_not_take_over_a_label(seed):
    turns = [(1, 0.5, 14), (0, 14.5, 26), (2, 26.3, 36), (3, 36.2, 42), (1, 42.5, 46), (0, 46.2, 50)]
    scene = make_scene(seconds=50, seats=meetings.TABLE, near_m=0.3, turns=turns, seed=seed)
    outcome = listen(scene)
    assert [speaker(outcome, start + 2, end) for _, start, end in turns] == ["t1", "t2", "t3", "t4", "t1", "t2"]
    assert labels_kept(scene, outcome) > 0.7


def test_two_people_at_laptops_1_m_apart_give_two_labels():
    assert len(listen(meetings.two_laptops(15)).talkers) == 2


def test_one_who_cuts_in_on_a_neighbours_first_second_is_found_within_2_s():
    scene = meetings.two_laptops(120)
    outcome = listen(replace(scene, recordings=[x[:, : 15 * scene.rate] for x in scene.recordings]))
    assert outcome.talkers == ["t1", "t2"]
    assert max(speech_until_found_s(scene, outcome, talker) for talker in range(2)) < 2


@pytest.mark.parametrize("talkers", [0, 1])
def test_a_fan_a_keyboard_or_a_door_is_no_talker(talkers):
    assert len(listen(meetings.disturbed(15, talkers)).talkers) == talkers


@pytest.mark.parametrize("seed", range(3))
def test_a_motor_a_chime_or_a_creak_is_no_talker(seed):
    assert not listen(meetings.tuneful(12, seed)).talkers


def test_a_talker_whose_lead_is_muted_keeps_their_label():
    scene = make_scene(1, seconds=14, spots=[(5.2, 3), (4.6, 3.4), (1, 1)], turns="all")
    scene.recordings[0][:, 6 * scene.rate :] = 0
    outcome = listen(scene)
    assert outcome.talkers == ["t1"]
    assert speaker(outcome, 8, 10) == "t1"


def test_a_newcomer_gets_a_label_of_their_own_while_another_talkers_lead_is_gone():
    turns = [(0, 0.5, 4), (1, 4.3, 7), (0, 7.3, 12), (1, 12.3, 16), (2, 16.3, 20), (0, 20.3, 23), (2, 23.3, 26)]
    scene = make_scene(3, 6, 26, turns=turns, seed=5)
    scene.recordings[0][:, 8 * scene.rate :] = 0
    outcome = listen(scene)
    assert [speaker(outcome, start + 1.5, end) for _, start, end in turns[-3:]] == ["t3", "t1", "t3"]


def test_the_models_together_are_under_3_mb():
    assert sum(trained.path(name).stat().st_size for name in (trained.SCOUT, trained.REFEREE, trained.DECISION)) < 3e6


def test_a_card_whose_channels_change_places_keeps_its_talkers_and_its_accuracy():
    scene = make_scene(2, 2, 12, mics=3, turns=[(0, 0.5, 3), (1, 3.5, 6), (0, 6.5, 9), (1, 9.5, 12)])
    reopened = [np.hstack([x[:, : 6 * scene.rate], x[[2, 0, 1], 6 * scene.rate :]]) for x in scene.recordings]
    plain, swapped = listen(scene), listen(replace(scene, recordings=reopened))
    assert plain.talkers == swapped.talkers == ["t1", "t2"]
    late = slice(round(6 / HOP_S), None)
    for row, present in enumerate(scene.present[:, late]):
        assert auc(swapped.spp[row, late], present) > auc(plain.spp[row, late], present) - 0.01
