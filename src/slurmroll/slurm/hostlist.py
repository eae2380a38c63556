"""Slurm's host lists: `cpu-[1-3,07],login`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

MAX_RANGE = 65_536  # Slurm's own limit
MAX_HOSTS = 1_000_000
MAX_NAME = 255

_ITEM = re.compile(r"(?:[^\[\],\s]|\[[^\[\]]*\])++")
_PLAIN = re.compile(rf"[^\[\],\s]{{1,{MAX_NAME}}}")
_BRACKETS = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_DIGITS = "0123456789"

_Bracket = tuple[list[tuple[range, int]], str]  # its ranges with their widths, and the text after


class HostlistError(ValueError):
    pass


def expand(hostlist: str) -> list[str]:
    if _PLAIN.fullmatch(hostlist):
        return [hostlist]
    hosts: list[str] = []
    for prefix, brackets, _ in _items(hostlist):
        names = [prefix]
        for spans, suffix in brackets:
            numbers = [str(number).zfill(width) for span, width in spans for number in span]
            names = [name + number + suffix for name in names for number in numbers]
        hosts += names
    return hosts


def count(hostlist: str) -> int:
    """How many names `expand` would give, without making them."""
    return sum(size for _, _, size in _items(hostlist))


def fold(hosts: Iterable[str]) -> str:
    """The sorted host list of these names, folded on their last number."""
    return ",".join(_folded_items(hosts, MAX_HOSTS))


def fold_in_chunks(hosts: Iterable[str], max_length: int = 100_000) -> Iterator[str]:
    """Host lists short enough for one argument, which Linux caps at 128 KiB."""
    chunk: list[str] = []
    length = 0
    for item in _folded_items(hosts, max(1, max_length // 100)):
        if chunk and length + len(item) > max_length:
            yield ",".join(chunk)
            chunk, length = [], 0
        chunk.append(item)
        length += len(item) + 1
    if chunk:
        yield ",".join(chunk)


def _items(hostlist: str) -> Iterator[tuple[str, list[_Bracket], int]]:
    """Each item's prefix, its brackets and its number of hosts."""
    if _ITEM.sub("", hostlist).replace(",", "").strip():
        raise HostlistError(f"unbalanced brackets in host list {hostlist[:80]!r}")
    total = 0
    for item in _ITEM.findall(hostlist):
        prefix, *parts = _BRACKETS.split(item, MAX_NAME)
        brackets: list[_Bracket] = []
        size, length = 1, len(prefix)
        for ranges, suffix in zip(parts[::2], parts[1::2], strict=True):
            spans = list(islice(_spans(ranges), MAX_HOSTS + 1))
            brackets.append((spans, suffix))
            size *= sum(len(span) for span, _ in spans)
            length += max(width for _, width in spans) + len(suffix)
        if (total := total + size) > MAX_HOSTS:
            raise HostlistError(f"host list {item[:80]!r} has over {MAX_HOSTS:,} hosts")
        if length > MAX_NAME:
            raise HostlistError(f"host list {item[:80]!r} has names of over {MAX_NAME} characters")
        yield prefix, brackets, size


def _spans(ranges: str) -> Iterator[tuple[range, int]]:
    for text in ranges.split(","):
        match = _RANGE.fullmatch(text)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not match or not 0 < len(span) <= MAX_RANGE:
            raise HostlistError(f"[{text[:40]}] is not a rising range of 1 to {MAX_RANGE:,} hosts")
        yield span, len(match[1])


def _folded_items(hosts: Iterable[str], ranges_per_item: int) -> Iterator[str]:
    numbers_by_prefix: defaultdict[str, list[str]] = defaultdict(list)
    for host in dict.fromkeys(hosts):  # in their order, which makes sorting cheap
        prefix = host.rstrip(_DIGITS)
        if not prefix or not 0 < len(host) - len(prefix) <= 18:
            numbers_by_prefix[host].append("")
        else:
            numbers_by_prefix[prefix].append(host[len(prefix) :])
    for prefix, numbers in sorted(numbers_by_prefix.items()):
        numbers.sort()
        numbers.sort(key=len)
        if not numbers[0]:
            yield prefix
            del numbers[0]
        if len(numbers) == 1:
            yield prefix + numbers[0]
        elif numbers:
            ranges = list(_runs(numbers))
            for start in range(0, len(ranges), ranges_per_item):
                yield f"{prefix}[{','.join(ranges[start : start + ranges_per_item])}]"


def _runs(numbers: list[str]) -> Iterator[str]:
    first = last = numbers[0]
    start, length = int(first), 1
    for number in [*numbers[1:], ""]:
        # Compared as text, since a range pads every number to the width of its first.
        if length < MAX_RANGE and number == str(start + length).zfill(len(first)):
            last, length = number, length + 1
            continue
        yield first if length == 1 else f"{first}-{last}"
        first = last = number
        start, length = int(number or 0), 1
