"""What memlog makes of a profile's scratch memory, and of the memory from before it."""

import random

import pytest
from program import answer, memlog
from report_data import report
from wire import field

KIB = 1024
CONV = "gradient_tape/conv/Conv2DBackpropInput"


class Profile:
    """Of one thread and one call. Each allocator has 64 KiB in use as it begins."""

    def __init__(self, earlier_peak=0):
        self.events, self.sizes, self.in_use, self.peaks, self.earlier_peak = [], {}, {}, {}, earlier_peak

    def add(self, kind, op, address, change, allocator, **stats):
        in_use = self.in_use[allocator] = self.in_use.get(allocator, 64 * KIB) + change
        self.peaks[allocator] = max(self.peaks.get(allocator, self.earlier_peak), in_use)
        self.events.append((kind, dict(
            stats, allocator_name=allocator, tf_op=op or "(null)", id=-77 if op else 0, addr=address,
            requested_bytes=abs(change), allocation_bytes=abs(change), bytes_allocated=in_use,
            peak_bytes_in_use=self.peaks[allocator])))
        return self

    def allocate(self, op, address, kib, region="output", allocator="GPU_0_bfc"):
        self.sizes[address] = kib * KIB
        return self.add("MemoryAllocation", op, address, kib * KIB, allocator, region_type=region)

    def free(self, op, address):
        return self.add("MemoryDeallocation", op, address, -self.sizes[address], "GPU_0_bfc")

    def step(self, number):
        self.events.append(("train", {"step_num": number}))
        return self

    def serialized(self):
        ids = {}
        line = b""
        for time, (kind, stats) in enumerate(self.events):
            event = field(1, ids.setdefault(kind, len(ids) + 1)) + field(2, time * 10**6)
            for name, value in stats.items():
                number = ids.setdefault(name, len(ids) + 1)
                event += field(4, field(1, number) + field(4 if isinstance(value, int) else 5, value))
            line += field(4, event)
        entries = [field(1, number) + field(2, field(1, number) + field(2, name)) for name, number in ids.items()]
        return field(1, field(2, "/host:CPU") + field(3, line) + b"".join(field(4, e) + field(5, e) for e in entries))


def roles_in_kib(profile):
    """They are the same once it is converted."""
    [roles, converted] = [answer("peak", stdin=data)["peaks"][0]["roles"]
                          for data in (profile.serialized(), memlog("convert", stdin=profile.serialized()).stdout)]
    assert roles == converted
    return {row["role"]: row["bytes"] // KIB for row in roles}


def test_on_a_gpu_scratch_is_what_a_kernel_frees_itself_whatever_it_asked_for():
    profile = Profile().allocate(CONV, 1, 10).allocate(CONV, 2, 20, "temp").allocate(CONV, 3, 300, "temp")
    profile.free(CONV, 1).free(CONV, 3).allocate("adam/update", 4, 1).free("adam/update", 2).free("", 4)
    assert roles_in_kib(profile) == {"scratch": 310, "gradients": 20, "other": 64}


def test_on_a_cpu_scratch_is_a_temporary_that_goes_before_the_next_kernel():
    profile = Profile().allocate(CONV, 1, 10).allocate(CONV, 2, 20, "temp").allocate(CONV, 3, 300, "temp")
    profile.free("", 3).free("", 1).allocate("adam/update", 4, 1).free("", 2).free("", 4)
    assert roles_in_kib(profile) == {"scratch": 300, "gradients": 30, "other": 64}


@pytest.mark.parametrize("numbered", [False, True])
def test_memory_from_before_it_is_carried_into_the_first_step_on_each_allocator(numbered):
    profile = Profile().step(1) if numbered else Profile()
    data = profile.allocate(CONV, 1, 10).allocate("Shape", 2, 1, allocator="gpu_host_bfc").serialized()
    assert [row["carried_in_bytes"] for row in answer("peak", stdin=data)["peaks"]] == [64 * KIB] * 2
    assert [row["start_bytes"] for row in answer("steps", stdin=data)["steps"]] == [64 * KIB] * 2
    text = memlog("peak", stdin=data).stdout.decode()
    assert "64.0 KiB was allocated before the profile began" in text and "inferred" not in text


def test_it_is_described_by_its_own_allocations():
    data = Profile().allocate(CONV, 1, 10).allocate(CONV, 2, 10).free("", 1).serialized()
    assert report(stdin=data)["headline"] == (
        "2 profiled allocations, 1 step. The profile numbers no steps, so each call is one.")
    assert "Profile more steps" in memlog("leaks", stdin=data).stdout.decode()


@pytest.mark.parametrize("command", ["summary", "peak", "report"])
def test_a_higher_peak_from_before_it_is_explained(command):
    def output(earlier_peak, *options):
        data = Profile(earlier_peak).allocate(CONV, 1, 10).serialized()
        return memlog(command, *options, stdin=data, env={"COLUMNS": "500"}).stdout.decode()

    sentence = "GPU_0_bfc has peaked at 900 KiB (the reported peak). It reached that before the profile began."
    assert sentence in output(900 * KIB)
    assert "By its own count" not in output(70 * KIB)
    # A report is of the whole run in any case.
    assert (sentence in output(900 * KIB, "--step", 1)) == (command == "report")


def calls_on_eight_gpus(seed, calls, keeps_results):
    """Each call replaces the result of the one before. The GPUs' events come in any order."""
    shuffle, profile = random.Random(seed), Profile()
    for call in range(calls):
        events = [(1, 1), (10 + call, 32), (2, 40), (2, -40), (1, -1)] + ([] if keeps_results else [(9 + call, -32)])
        waiting = {f"GPU_{gpu}_bfc": iter(events) for gpu in range(8)}
        for allocator in shuffle.sample([*waiting] * len(events), 8 * len(events)):
            address, kib = next(waiting[allocator])
            profile.add("MemoryAllocation" if kib > 0 else "MemoryDeallocation", "", address, kib * KIB, allocator)
    return profile.serialized()


@pytest.mark.parametrize("calls", [5, 8, 20])
def test_gpus_that_are_back_at_their_level_after_each_call_do_not_leak(calls):
    for seed in range(24):
        assert answer("leaks", stdin=calls_on_eight_gpus(seed, calls, False))["verdict"] == "stable", seed
    assert answer("leaks", stdin=calls_on_eight_gpus(0, calls, True))["verdict"] == "growing"
