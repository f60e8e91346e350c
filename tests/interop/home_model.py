"""Judges whether a history of concurrent calls explains the contents that a Home has lost.

A history runs from one quiet moment of the store to the next, and every write has a content of its own.
The model does not search for the order in which the calls took effect. It works out each path that a content can have
reached under any order, and from what time. That can only err towards more paths, so it raises no false alarm.

A content that was there at the start, or whose write was answered, may be missing only if both of these hold:

1. A call could remove the original: a delete of a path that moves can have taken it to, or a call that replaces one.
   What happens to a copy is no excuse for the loss of the original.
2. Its last instance was deleted, or was replaced by a content that is itself present or explained.
   So `a` to `b` against `b` to `a` may lose either content, but the two losses cannot explain each other.
"""

import hashlib
import math
from collections import deque
from dataclasses import dataclass
from enum import Enum, auto


class Outcome(Enum):
    DONE = auto()
    # It changed nothing.
    REFUSED = auto()
    # Any part of it can have taken effect, at any time from its start until the store is quiet.
    UNKNOWN = auto()


@dataclass(eq=False)
class Call:
    # One of "write", "delete", "move" and "copy".
    verb: str
    # The path that is written, deleted, moved to or copied to.
    target: str
    source: str = ""
    data: bytes = b""
    # False for a call with `createOnly` or `failIfExists`.
    may_replace: bool = False
    outcome: Outcome = Outcome.UNKNOWN
    answer: str = ""
    start: float = 0
    end: float = math.inf

    def can_act_after(self, time: float) -> bool:
        return self.outcome is Outcome.UNKNOWN or (self.outcome is Outcome.DONE and self.end >= time)

    def __str__(self) -> str:
        what = f"{self.verb} {self.source or self.data.decode()} -> {self.target}"
        return f"{self.start:.3f} to {self.end:.3f}: {what}, may_replace={self.may_replace}: {self.answer}"


@dataclass(frozen=True)
class Place:
    """A path at which a content can have been, from that time on."""

    path: str
    time: float
    # The call that put it there, if any did.
    by: Call | None = None


@dataclass
class Verdict:
    # The contents that are missing with no explanation, and where each began.
    lost: dict[str, list[str]]
    # The contents that are there although no call wrote them.
    invented: set[str]
    # The contents that a move can have carried, and those of them that no call can have removed.
    moved: set[str]
    moved_and_unremovable: set[str]


def digest(data: bytes) -> str:
    """The name of a content. It is MD5 because a listing of MinIO gives that."""
    return hashlib.md5(data, usedforsecurity=False).hexdigest()


def holds(tree: str, path: str) -> bool:
    return path == tree or path.startswith(f"{tree}/")


def carry(call: Call, place: Place) -> Place | None:
    """Where a move or a copy can have put the content that was at `place`."""
    if not holds(call.source, place.path) or not call.can_act_after(place.time):
        return None
    return Place(call.target + place.path.removeprefix(call.source), max(place.time, call.start), call)


def spread(origins: list[Place], carriers: list[Call]) -> set[Place]:
    """Where any chain of these calls can have put a content."""
    # Trees that move into each other would make ever longer paths, so a chain uses each call that deepens only once.
    waiting = deque((origin, frozenset[Call]()) for origin in origins)
    seen = {origin: [used] for origin, used in waiting}
    while waiting:
        place, used = waiting.popleft()
        for call in carriers:
            reached = carry(call, place)
            if reached is None or call in used:
                continue
            deepens = call.target.count("/") > call.source.count("/")
            now_used = used | {call} if deepens else used
            # A chain that got there with fewer calls used can go wherever this one can.
            if not any(earlier <= now_used for earlier in seen.setdefault(reached, [])):
                seen[reached].append(now_used)
                waiting.append((reached, now_used))
    return set(seen)


def hit_by(call: Call, places: set[Place]) -> set[str]:
    """The paths at which the call can have deleted or replaced a content."""
    if call.verb != "delete" and not call.may_replace:
        return set()
    # A call does not replace what it has put there itself.
    others = [place for place in places if place.by is not call]
    return {place.path for place in others if holds(call.target, place.path) and call.can_act_after(place.time)}


def can_replace(new: set[Place], old: set[Place]) -> bool:
    """Whether a call can have put one content in the place of another."""
    return any(place.by and place.path in hit_by(place.by, old) for place in new)


def judge(before: dict[str, str], calls: list[Call], after: dict[str, str]) -> Verdict:
    """`before` and `after` give the digest of the content at each path."""
    writes = [call for call in calls if call.verb == "write"]
    moves = [call for call in calls if call.verb == "move" and call.outcome is not Outcome.REFUSED]
    copies = [call for call in calls if call.verb == "copy" and call.outcome is not Outcome.REFUSED]
    deletes = [call for call in calls if call.verb == "delete"]

    origins: dict[str, list[Place]] = {}
    for path, content in before.items():
        origins.setdefault(content, []).append(Place(path, -math.inf))
    # Even a refused write counts here, since a move can take its file away and its second attempt then be refused.
    for call in writes:
        origins[digest(call.data)] = [Place(call.target, call.start, call)]
    owed = set(before.values()) | {digest(call.data) for call in writes if call.outcome is Outcome.DONE}

    # The first rule. Every file that was there at the start is an original, so each must have been removable.
    moved = set()
    unremovable = set()
    for content in owed:
        for origin in origins[content]:
            places = spread([origin], moves)
            if len(places) > 1:
                moved.add(content)
            if not any(hit_by(call, places) for call in calls):
                unremovable.add(content)

    # The second rule. A write with no clear answer needs no explanation, but can have replaced something.
    present = set(after.values())
    instances = {content: spread(places, moves + copies) for content, places in origins.items()}
    explained = present & origins.keys()
    explained |= {digest(call.data) for call in writes if call.outcome is Outcome.UNKNOWN}
    explained |= {content for content in origins if any(hit_by(call, instances[content]) for call in deletes)}
    replacers = list(explained)
    while replacers:
        new = replacers.pop()
        for old in origins.keys() - explained:
            if can_replace(instances[new], instances[old]):
                explained.add(old)
                replacers.append(old)

    missing = owed - present
    lost = (missing & unremovable) | (missing - explained)
    return Verdict(
        lost={content: [origin.path for origin in origins[content]] for content in lost},
        invented=present - origins.keys(),
        moved=moved,
        moved_and_unremovable=moved & unremovable,
    )
