"""Links, election, clock and deadlines, as seen from whole nodes on the in-memory network."""

import numpy as np
import pytest

from tests import faults, scale
from tests.toy import Room, ToyMethod
from wasn_spp.node_daemon.events import Peers
from wasn_spp.protocol.plan import MAX_LINKS


@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.parametrize("schedule", faults.SCHEDULES)
def test_the_network_gets_over_a_fault(schedule, seed):
    assert max(schedule(seed).values()) > 0


def test_a_device_that_restarts_at_once_keeps_the_timeline():
    room = faults.settled(5)
    room.start("d2")
    for _ in range(20):
        room.run(0.25)
        assert abs(room.network_time("d2") - room.network_time("d0")) < 0.05
    faults.check(room)


def test_a_device_that_joins_has_the_talkers_from_its_first_result_with_the_others():
    room = Room(4, 0, faults.wifi(), talkers=3)
    room.run(2)
    for _ in range(40):
        room.start(joiner := next(name for name in room.names[::-1] if name not in room.roots()))
        room.run(0.7)
        assert {len(block.talkers) for _, block in room.blocks[joiner] if block.devices > 1} == {3}


@pytest.mark.parametrize("asleep_s", [0.7, 3.0])
def test_a_root_whose_clock_stood_still_does_not_drive_the_timeline_on(asleep_s):
    room = faults.settled(0)
    root, ahead_s = room.roots()[0], room.network_time("d0") - room.time
    room.freeze(root)
    room.run(asleep_s)
    room.hosts[root].offset_s -= asleep_s
    room.thaw(root)
    room.run(4)
    faults.check(room)
    assert room.network_time("d0") - room.time == pytest.approx(ahead_s, abs=0.3)


def test_fifty_devices_keep_few_links_and_cost_each_what_ten_do():
    few, many = scale.measure(10, 2), scale.measure(50, 2)
    assert many.most_links <= MAX_LINKS + 2 and many.depth <= 4
    assert many.messages_per_block < 1.25 * few.messages_per_block < 3
    assert many.kbit_per_s < 1.25 * few.kbit_per_s


def test_a_chain_of_ten_keeps_its_forced_topology_and_loses_nothing():
    room = Room(10, 1, faults.wifi(), neighbours={f"d{i}": [f"d{i + 1}"] for i in range(10)})
    room.run(3)
    began = room.time
    room.run(3)
    assert [link.name for link in sorted(room.node("d4").health().links, key=lambda link: link.name)] == ["d3", "d5"]
    blocks = [block for time, block in room.blocks["d9"] if time > began]
    assert len(blocks) > 40 and all(b.complete and b.devices == 10 and not b.lost_frames for b in blocks)
    assert room.node("d9").method.mean.values == pytest.approx([4.5])


def test_two_cliques_find_the_one_link_between_them():
    sides = [[f"d{i}" for i in range(first, first + 10)] for first in (0, 10)]
    lists = {name: list(side) for side in sides for name in side}
    lists["d0"].append("d10")
    room = Room(20, 2, neighbours=lists, listeners=["d5"])
    assert room.time_until_whole(limit_s=12) < 12


def test_addresses_without_names_and_on_one_side_only_are_enough():
    room = Room(4, 3)
    room.run(0)
    for name in room.names:
        room.give(name, Peers({"d0": "", "nowhere": ""}))
    room.run(2)
    assert room.time_until_whole() < 1
    assert [len(room.node(name).health().links) for name in room.names] == [3, 1, 1, 1]
    assert not any(room.node(name).health().warnings for name in room.names)


def test_a_newcomer_unseats_nobody_and_costs_no_block():
    room = faults.settled(0)
    root, began = room.roots(), room.time
    room.start("new", instance=0)
    room.run(2)
    assert room.roots() == root and room.labels("new") == faults.LABELS
    assert not any(block.lost_frames for time, block in room.blocks["d3"] if time > began)


def test_a_root_that_says_goodbye_is_replaced_at_once():
    room = faults.settled(0)
    room.leave(room.roots()[0])
    assert room.time_until_whole() < 1


def test_two_networks_merge_into_the_later_timeline_and_tell_of_merged_labels():
    room = Room(2, 4, talkers=1)
    room.run(20)
    room.partition(["x0", "x1", "x2"])
    for name in ("x0", "x1", "x2"):
        room.start(name, ToyMethod(name, talks=name == "x1"))
    room.run(3)
    former = room.blocks["x2"][-1][1].talkers[0]
    assert room.labels("d1") == room.labels("x2") == ["t1"] and room.network_time("x2") < 4
    room.partition()
    assert room.time_until_whole() < faults.REJOIN_S
    room.run(1)
    faults.check(room, ["t1", "t2"])
    last = room.blocks["x2"][-1][1]
    assert last.time_s > 23 and {talker.lead for talker in last.talkers} == {"d0", "x1"}
    assert dict(last.aliases).get(former.id, former.id) == next(t.id for t in last.talkers if t.lead == "x1")
    assert len(last.aliases) == 1 and room.node("x2").counters.blocks < 200


def test_a_pin_spreads_from_a_device_that_joins_late():
    room = faults.settled(1)
    room.kill("d5")
    room.start("d5", pins={"d5": "Anna"})
    room.run(3)
    faults.check(room, ["Anna", *faults.LABELS])
    assert all(block.talkers[0].label == "Anna" for _, block in room.blocks["d5"])


@pytest.mark.parametrize("difference", [{"rate": 16000}, {"model": "5eed"}, {"consensus": "random"}])
def test_a_device_that_differs_does_not_mix_and_both_sides_say_so(difference):
    room = Room(2)
    room.start("odd", ToyMethod("odd", 100.0), **difference)
    room.run(3)
    assert [room.node(name).method.mean.values[0] for name in ("d0", "odd")] == [0.5, 100]
    for name in ("d0", "odd"):
        assert any("do not mix" in text and "odd runs" in text for text in room.node(name).health().warnings)
    assert sum("do not mix" in notice.text for notice in room.hosts["d0"].notices) == 1


def test_two_devices_of_one_name_keep_running_and_say_so():
    room = Room(3)
    room.start("clone", name="d1", health=True)
    room.run(4)
    assert room.whole(list(room.hosts))
    assert [health.name for health in room.rosters["clone"]] == ["d0", "d1", "d1", "d2"]
    assert "two devices are named d1" in str(room.node("d1").health().warnings)


def test_the_random_schedule_runs_live_and_outlives_its_root():
    room = Room(4, 1, consensus="random", iterations=60)
    room.weather.delay_s = room.weather.jitter_s = 0.001
    room.run(2)
    assert room.blocks["d0"][-1][1].complete
    assert room.node("d0").method.mean.values == pytest.approx([1.5], abs=0.1)
    room.kill(room.roots()[0])
    assert room.time_until_whole() < faults.RESUME_S
    room.run(6)
    left = list(room.hosts)
    assert room.blocks[left[0]][-1][1].complete
    assert room.node(left[0]).method.mean.values == pytest.approx([np.mean([int(n[1]) for n in left])], abs=0.1)
