"""Reads the data of an HTML report as its scripts do."""

import json
import re
from collections import Counter, namedtuple
from itertools import accumulate

from program import memlog

Kind = namedtuple("Kind", "label later layer source tensor role band bytes padding in_block main_role")
Interval = namedtuple("Interval", "kind start end count")


def data_of(page):
    return json.loads(re.search(rb'<script id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])


def report(*arguments, **options):
    return data_of(memlog("report", *arguments, **options).stdout)


class Curve:
    """The whole run of an allocator, or one of its detailed steps."""

    def __init__(self, data, roles):
        self.length = len(data.get("times") or data["events"])
        self.intervals = list(self.read_intervals(data, roles))
        changes = {role: self.read_changes(pairs) for role, pairs in zip(roles, data["rest_by_role"])}
        bands = [self.read_changes(pairs) for pairs in data["rest_by_band"]]
        for kind, start, end, count in self.intervals:
            requested = kind.bytes - kind.padding
            for series, size in ((changes[kind.role], requested), (bands[kind.band], requested),
                                 (changes["padding"], kind.padding)):
                series[start] += size * count
                series[end] -= size * count
        self.by_role = {role: list(accumulate(series[:-1])) for role, series in changes.items()}
        self.by_band = [list(accumulate(series[:-1])) for series in bands]
        self.folded = list(accumulate(self.read_changes(data["folded"])[:-1]))
        self.levels = [sum(values) for values in zip(self.folded, *self.by_role.values())]
        self.peak = self.levels.index(max(self.levels))

    def read_changes(self, pairs):
        changes = [0] * (self.length + 1)
        for sample, change in zip(accumulate(pairs[::2]), pairs[1::2]):
            changes[sample] = change
        return changes

    @staticmethod
    def read_intervals(data, roles):
        kinds = [Kind(*(data["texts"][i] for i in row[:5]), roles[row[5]], *row[6:]) for row in data.get("kinds", [])]
        numbers = data.get("intervals", [])
        for kind, start, length, count in zip(numbers[::5], accumulate(numbers[1::5]), numbers[2::5], numbers[3::5]):
            yield Interval(kinds[kind], start, start + length, count)

    def roles_at(self, sample):
        return {role: values[sample] for role, values in self.by_role.items() if values[sample]}

    def live_at(self, sample):
        live = Counter()
        for kind, start, end, count in self.intervals:
            if start <= sample < end:
                live[kind] += count
        return live
