import random

import pytest

from slurmroll.simulator.slots import NoRoom, SlotCluster, UnknownHost, unpack


def test_an_id_packs_the_host_and_the_slot():
    cluster = SlotCluster(300, 256)
    containers = cluster.allocate_many([299], each=256)
    assert containers == [299 << 8 | slot for slot in range(256)]
    assert unpack(containers[-1]) == (299, 255)


def test_hosts_are_found_by_hex_name_and_by_container():
    cluster = SlotCluster(300, 2)
    assert cluster.index("0000012b") == 299
    assert cluster.host_of(cluster.allocate("0000012b")) == "0000012b"


def test_a_released_id_is_reused_and_released_only_once():
    cluster = SlotCluster(["a", "b"], [1, 4])
    _, middle, _ = cluster.allocate_many(["b"], each=3)
    assert [cluster.release(middle), cluster.release(middle)] == [True, False]
    assert cluster.allocate("b") == middle


def test_a_bulk_allocation_that_does_not_fit_takes_nothing():
    cluster = SlotCluster(4, 2)
    cluster.allocate(3)
    with pytest.raises(NoRoom, match="00000003, which has 1 free"):
        cluster.allocate_many(range(4), each=2)
    assert cluster.in_use == 1


def test_an_offline_host_loses_its_containers_and_takes_none():
    cluster = SlotCluster(2, 4)
    containers = cluster.allocate_many([1], each=2)
    assert cluster.take_offline(1) == containers
    assert (cluster.capacity, cluster.in_use, cluster.free) == (4, 0, 4)
    with pytest.raises(NoRoom, match="offline"):
        cluster.allocate(1)
    cluster.bring_online(1)
    assert cluster.allocate(1) == containers[0]


@pytest.mark.parametrize("host", [-1, 2, "nowhere"])
def test_an_unknown_host_is_named(host):
    with pytest.raises(UnknownHost, match=str(host)):
        SlotCluster(2, 1).allocate(host)


@pytest.mark.parametrize(
    ("hosts", "slots", "complaint"),
    [(1, 0, "not 0"), (1, 257, "not 257"), (-1, 1, "-1"), (["a", "a"], 1, "differ"), (2, [1], "2")],
)
def test_an_impossible_cluster_is_refused(hosts, slots, complaint):
    with pytest.raises(ValueError, match=complaint):
        SlotCluster(hosts, slots)


def test_a_million_containers_fit_on_65536_hosts():
    cluster = SlotCluster(65_536, 16)
    containers = cluster.allocate_many(range(65_536), each=16)
    assert (len(set(containers)), cluster.in_use, cluster.free) == (1 << 20, 1 << 20, 0)
    assert cluster.host_of(containers[-1]) == "0000ffff"


@pytest.mark.parametrize("seed", range(20))
def test_any_sequence_of_operations_agrees_with_plain_sets(seed):
    chance = random.Random(seed)
    sizes = [chance.choice([1, 2, 7, 64, 256]) for _ in range(5)]
    cluster, used, offline = SlotCluster(5, sizes), set(), set()

    def free_ids(host):
        slots = range(0 if host in offline else sizes[host])
        return [host * 256 + slot for slot in slots if host * 256 + slot not in used]

    for _ in range(300):
        host, roll = chance.randrange(5), chance.random()
        if roll < 0.4:
            hosts, each = range(host, min(5, host + chance.randint(1, 3))), chance.randint(0, 5)
            if all(len(free_ids(h)) >= each for h in hosts):
                expected = [c for h in hosts for c in free_ids(h)[:each]]
                assert cluster.allocate_many(hosts, each) == expected
                used.update(expected)
            else:
                with pytest.raises(NoRoom):
                    cluster.allocate_many(hosts, each)
        elif roll < 0.85:
            container = host * 256 + chance.randrange(12)
            assert cluster.release(container) == (container in used)
            used.discard(container)
        elif roll < 0.9:
            released = sorted(c for c in used if c // 256 == host)
            assert cluster.take_offline(host) == released
            used.difference_update(released)
            offline.add(host)
        elif roll < 0.99:
            cluster.bring_online(host)
            offline.discard(host)
        else:
            cluster.reset()
            used.clear()
            offline.clear()
        free = sum(len(free_ids(h)) for h in range(5))
        assert (cluster.in_use, cluster.free) == (len(used), free)
        assert cluster.capacity == len(used) + free
