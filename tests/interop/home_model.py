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
    # The call changed nothing.
    REFUSED = auto()
    # Any part of the call can have taken effect, at any time from its start until the store is quiet.
    UNKNOWN = auto()


@dataclass(eq=False)
class Call:
    # One of "write", "delete", "move" and "copy".
    verb: str
    # The path that is written, deleted, moved to or copied to.
    target: str
    source: str = ""
    data: bytes = b""
    # This is False for a call with `createOnly` or `failIfExists`.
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
class Location:
    """A path at which a content can have been, from `time` on."""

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
    """Returns the digest that identifies a content. It is MD5, because that is what a listing of MinIO gives."""
    return hashlib.md5(data, usedforsecurity=False).hexdigest()


def contains(tree: str, path: str) -> bool:
    return path == tree or path.startswith(f"{tree}/")


def location_after(call: Call, location: Location) -> Location | None:
    """Returns where a move or a copy can have put the content that was at `location`, if anywhere."""
    if not contains(call.source, location.path) or not call.can_act_after(location.time):
        return None
    return Location(call.target + location.path.removeprefix(call.source), max(location.time, call.start), call)


def reachable_locations(origins: list[Location], carriers: list[Call]) -> set[Location]:
    """Returns every location that a content can have reached from `origins` by any chain of these calls."""
    # Trees that move into each other would make ever longer paths, so a chain uses each call that deepens only once.
    waiting = deque((origin, frozenset[Call]()) for origin in origins)
    seen = {origin: [used] for origin, used in waiting}
    while waiting:
        location, used = waiting.popleft()
        for call in carriers:
            reached = location_after(call, location)
            if reached is None or call in used:
                continue
            deepens = call.target.count("/") > call.source.count("/")
            now_used = used | {call} if deepens else used
            # A chain that got there with fewer calls used can go wherever this one can.
            if not any(earlier <= now_used for earlier in seen.setdefault(reached, [])):
                seen[reached].append(now_used)
                waiting.append((reached, now_used))
    return set(seen)


def paths_removed_by(call: Call, locations: set[Location]) -> set[str]:
    """Returns the paths at which the call can have deleted or replaced a content."""
    if call.verb != "delete" and not call.may_replace:
        return set()
    # A call does not replace what it has put there itself.
    others = [location for location in locations if location.by is not call]
    return {
        location.path
        for location in others
        if contains(call.target, location.path) and call.can_act_after(location.time)
    }


def can_replace(new: set[Location], old: set[Location]) -> bool:
    """Returns whether a call can have put one content in the place of another."""
    return any(location.by and location.path in paths_removed_by(location.by, old) for location in new)


def judge(before: dict[str, str], calls: list[Call], after: dict[str, str]) -> Verdict:
    """Applies the two rules to one history. `before` and `after` give the digest of the content at each path."""
    writes = [call for call in calls if call.verb == "write"]
    moves = [call for call in calls if call.verb == "move" and call.outcome is not Outcome.REFUSED]
    copies = [call for call in calls if call.verb == "copy" and call.outcome is not Outcome.REFUSED]
    deletes = [call for call in calls if call.verb == "delete"]

    origins: dict[str, list[Location]] = {}
    for path, content in before.items():
        origins.setdefault(content, []).append(Location(path, -math.inf))
    # Even a refused write counts here, since a move can take its file away and its second attempt then be refused.
    for call in writes:
        origins[digest(call.data)] = [Location(call.target, call.start, call)]
    acknowledged = set(before.values()) | {digest(call.data) for call in writes if call.outcome is Outcome.DONE}

    # Apply the first rule. Every file that was there at the start is an original, so each must have been removable.
    moved = set()
    unremovable = set()
    for content in acknowledged:
        for origin in origins[content]:
            locations = reachable_locations([origin], moves)
            if len(locations) > 1:
                moved.add(content)
            if not any(paths_removed_by(call, locations) for call in calls):
                unremovable.add(content)

    # Apply the second rule. A write with no clear answer needs no explanation, but can have replaced something.
    present = set(after.values())
    instances = {content: reachable_locations(locations, moves + copies) for content, locations in origins.items()}
    explained = present & origins.keys()
    explained |= {digest(call.data) for call in writes if call.outcome is Outcome.UNKNOWN}
    explained |= {content for content in origins if any(paths_removed_by(call, instances[content]) for call in deletes)}
    replacers = list(explained)
    while replacers:
        new = replacers.pop()
        for old in origins.keys() - explained:
            if can_replace(instances[new], instances[old]):
                explained.add(old)
                replacers.append(old)

    missing = acknowledged - present
    lost = (missing & unremovable) | (missing - explained)
    return Verdict(
        lost={content: [origin.path for origin in origins[content]] for content in lost},
        invented=present - origins.keys(),
        moved=moved,
        moved_and_unremovable=moved & unremovable,
    )
