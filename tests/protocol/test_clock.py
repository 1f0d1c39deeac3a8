import numpy as np
import pytest

from wasn_spp.protocol.clock import Floor


def fill(floor, line, start_s, end_s, jitter_s=0.03):
    times = np.arange(start_s, end_s, 0.064)
    for time, delay in zip(times, np.random.default_rng(0).uniform(0, jitter_s, len(times)), strict=True):
        floor.add(time, line(time) + delay)


@pytest.mark.parametrize("drift_ppm", [-200, 0, 200])
def test_the_floor_recovers_offset_and_drift_under_jitter(drift_ppm):
    floor = Floor()
    fill(floor, lambda time: 5000 + drift_ppm * 1e-6 * time, 1000, 1200)
    assert floor.slope * 1e6 == pytest.approx(drift_ppm, abs=15)
    assert floor.at(1200) == pytest.approx(5000 + drift_ppm * 1e-6 * 1200, abs=0.001)


@pytest.mark.parametrize("drift_ppm", [-300, 0, 300])
@pytest.mark.parametrize("seconds", [3, 7, 9.9, 11.9])
def test_it_keeps_up_with_drift_before_it_knows_the_slope(drift_ppm, seconds):
    floor = Floor()
    fill(floor, lambda time: drift_ppm * 1e-6 * time, 0, seconds, jitter_s=0.002)
    assert floor.at(seconds) == pytest.approx(drift_ppm * 1e-6 * seconds, abs=0.0005)


def test_a_stall_does_not_move_it():
    floor = Floor(tolerance_s=0.006)
    fill(floor, lambda time: 1 + (30 < time < 32) * (32 - time), 0, 32.1)
    assert floor.at(32.1) == pytest.approx(1, abs=0.002)


@pytest.mark.parametrize("step_s", [-0.05, 0.05])
def test_it_follows_a_lasting_step(step_s):
    floor = Floor(tolerance_s=0.006)
    fill(floor, lambda time: step_s * (time > 60), 0, 67)
    assert floor.at(67) == pytest.approx(step_s, abs=0.002)
