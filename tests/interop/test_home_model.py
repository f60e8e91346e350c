"""Random concurrent changes to one Home through two daemons, with kills. `home_model` judges what is left.

The seed fixes the choices and not the timing, so a failure prints the whole history of its round.
Set ALCOVE_SEED to use another seed.
"""

import itertools
import os
import random
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from websockets.exceptions import ConnectionClosed

from bucket_proxy import FaultProxy
from bucket_servers import Azurite, Minio
from harness import CONFLICT, DENIED, EXISTS, FAILED, INVALID, NOT_FOUND, Client, Daemon, Refused, eventually
from home_model import Call, Outcome, contains, digest, judge
from stores import HOME, JOBS, MARKER

SEED = int(os.environ.get("ALCOVE_SEED", "12"))

# Nothing under KEPT is ever deleted or replaced, so the model can prove that what stays there must survive.
KEPT = "kept"
OPEN = "open"
# There are few names, so that calls collide. Files and folders get different names, because a bucket may let a file
# and a folder share one.
FILE_NAMES = [f"f{number}" for number in range(8)]
TREE_NAMES = [f"t{number}" for number in range(5)]
MAX_FILES_IN_A_COPY = 16

WEIGHTS = {
    "write file": 5,
    "move file": 4,
    "move tree": 4,
    "copy file": 2,
    "copy tree": 2,
    "delete file": 2,
    "delete tree": 1,
}
CLIENTS_PER_DAEMON = 2
MAX_ATTEMPTS = 15

CALM_ROUNDS = 25
ROUNDS_WITH_FAULTS = 15
# A job is taken over only after its record has been unchanged for ten seconds. All the kills are in one round, so that
# they share that wait.
KILLS_IN_A_JOB = 4
MAX_KILLS = 40
SUCCESSES_OF_EACH_KIND = 3


@dataclass
class Disk:
    root: Path

    def objects(self, prefix: str) -> dict[str, str]:
        """Returns the MD5 of each file under `prefix`, keyed by the rest of its path."""
        found = {}
        for folder, _, names in os.walk(self.root / prefix):
            for file in (Path(folder, name) for name in names):
                # A running job may remove it first.
                with suppress(FileNotFoundError):
                    found[str(file.relative_to(self.root / prefix))] = digest(file.read_bytes())
        return found


@dataclass
class Bucket:
    minio: Minio
    name: str

    def objects(self, prefix: str) -> dict[str, str]:
        return self.minio.objects(self.name, prefix)


@dataclass
class Container:
    azurite: Azurite
    name: str
    token: str

    def objects(self, prefix: str) -> dict[str, str]:
        return self.azurite.objects(self.name, prefix, self.token)


@dataclass(eq=False)
class RetriedCall(Call):
    """A call that is retried while its path is not found, so that it comes just after another call creates the path."""


def without_markers(objects: dict[str, str]) -> dict[str, str]:
    return {path: content for path, content in objects.items() if not path.endswith(MARKER)}


def kind_of(call: Call) -> str:
    return f"{call.verb} {'tree' if Path(call.target).name in TREE_NAMES else 'file'}"


def outcome_of(call: Call, error: Refused) -> Outcome:
    # An undone job has made files for a while, and cannot bring back one that it replaced.
    if "undone" in error.message:
        return Outcome.UNKNOWN
    if error.code in (NOT_FOUND, DENIED, EXISTS, INVALID):
        return Outcome.REFUSED
    # A write also waits for other jobs after it has stored its file, so only the other calls were surely turned away.
    if error.code == CONFLICT and "still running" in error.message and call.verb != "write":
        return Outcome.REFUSED
    return Outcome.UNKNOWN


def perform(client: Client, call: Call) -> None:
    uri = f"home:///{call.target}"
    call.start = time.monotonic()
    try:
        if call.verb == "write":
            client.write(uri, call.data, createOnly=not call.may_replace)
        elif call.verb == "delete":
            client.call("resourceDelete", uri=uri, recursive=kind_of(call) == "delete tree")
        else:
            method = "resourceMove" if call.verb == "move" else "resourceCopy"
            client.call(method, source=f"home:///{call.source}", destination=uri, failIfExists=not call.may_replace)
        call.outcome = Outcome.DONE
        call.answer = "done"
    except Refused as error:
        call.outcome = outcome_of(call, error)
        call.answer = str(error)
    except ConnectionClosed:
        call.answer = "cut off"
    call.end = time.monotonic()


def read_tree(client: Client, folder: str) -> dict[str, str]:
    found = {}
    for entry in client.call("resourceList", uri=f"home:///{folder}")["entries"]:
        path = f"{folder}/{entry['name']}"
        if entry["type"] == "directory":
            found |= read_tree(client, path)
        else:
            found[path] = digest(client.read(f"home:///{path}"))
    return found


class Planner:
    """Chooses calls that are likely to succeed alone, and likely to get in each other's way."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.numbers = itertools.count()
        self.files: dict[str, str] = {}
        self.trees: list[str] = []

    def update_view(self, objects: dict[str, str]) -> None:
        self.files = dict(sorted(without_markers(objects).items()))
        folders = {folder for path in objects for folder in Path(path).parents}
        self.trees = sorted(str(folder) for folder in folders if folder.name in TREE_NAMES)

    def write(self, path: str) -> Call:
        return self.call("write", path, data=b"content %d" % next(self.numbers))

    def call(self, verb: str, target: str, source: str = "", data: bytes = b"") -> Call:
        may_replace = verb != "delete" and contains(OPEN, target) and self.rng.random() < 0.8
        return Call(verb, target, source, data, may_replace)

    def file_target(self, zone: str) -> str:
        folder = self.rng.choice([zone, *(tree for tree in self.trees if contains(zone, tree))])
        return f"{folder}/{self.rng.choice(FILE_NAMES)}"

    def tree_target(self, zone: str) -> str:
        tops = [f"{zone}/{name}" for name in TREE_NAMES]
        free = [top for top in tops if top not in self.trees]
        if free and self.rng.random() < 0.8:
            return self.rng.choice(free)
        top = self.rng.choice(tops)
        return self.rng.choice([top, f"{top}/{self.rng.choice(TREE_NAMES)}"])

    def files_in(self, tree: str) -> list[str]:
        return [file for file in self.files if contains(tree, file)]

    def of_kind(self, kind: str) -> Call:
        verb, shape = kind.split()
        zone = self.rng.choice([KEPT, OPEN])
        paths = list(self.files) if shape == "file" else self.trees
        if verb == "delete":
            paths = [path for path in paths if contains(OPEN, path)]
        if kind == "copy tree":
            paths = [path for path in paths if 0 < len(self.files_in(path)) <= MAX_FILES_IN_A_COPY]
            # Copies would soon take every name where nothing is deleted.
            zone = OPEN
        if verb == "write" or not paths:
            return self.write(self.file_target(zone))
        path = self.rng.choice(paths)
        if verb == "delete":
            return self.call(verb, path)
        # A move takes something out of KEPT only when plenty is there, so that deletes never empty the Home.
        if verb == "move" and contains(KEPT, path) and sum(contains(KEPT, other) for other in paths) <= 3:
            zone = KEPT
        return self.call(verb, self.file_target(zone) if shape == "file" else self.tree_target(zone), path)

    def conflicting_call(self, move: Call) -> Call:
        """Returns a call on the same paths that `move` is working on."""
        source = self.rng.choice(self.files_in(move.source) or [move.source])
        copy = move.target + source.removeprefix(move.source)
        back = self.call("move", source, copy)
        rivals = [back, back, self.call("move", move.source, move.target)]
        if source in self.files:
            rivals += [self.write(source), self.write(copy)]
        return RetriedCall(**vars(self.rng.choice(rivals)))

    def swap(self) -> list[Call]:
        """Returns two moves that each replace the other's source."""
        files = self.files_in(OPEN)
        if len(files) < 2:
            return []
        # A file and its only copy are the hardest pair, since S3 gives both one version.
        counts = Counter(self.files.values())
        pairs = list(itertools.combinations(files, 2))
        twins = [(a, b) for a, b in pairs if self.files[a] == self.files[b] and counts[self.files[a]] == 2]
        one, other = self.rng.choice(twins if twins and self.rng.random() < 0.7 else pairs)
        return [Call("move", one, other, may_replace=True), Call("move", other, one, may_replace=True)]

    def concurrent_calls(self, count: int) -> list[Call]:
        """Returns calls that are to start at the same time. Adjacent ones go to different daemons."""
        calls = self.swap() if self.rng.random() < 0.3 else []
        while len(calls) < count:
            follows_a_move = calls and calls[-1].verb == "move" and not isinstance(calls[-1], RetriedCall)
            if follows_a_move and self.rng.random() < 0.6:
                calls.append(self.conflicting_call(calls[-1]))
            else:
                calls.append(self.of_kind(self.rng.choices(list(WEIGHTS), list(WEIGHTS.values()))[0]))
        return calls


class Run:
    """Makes calls in rounds. A round ends when the store is quiet, and is judged by itself."""

    def __init__(self, store: Disk | Bucket | Container, daemons: list[Daemon]) -> None:
        self.store = store
        self.daemons = daemons
        self.rng = random.Random(SEED)
        self.planner = Planner(self.rng)
        self.clients = [daemon.connect() for _ in range(CLIENTS_PER_DAEMON) for daemon in daemons]
        self.files: dict[str, str] = {}
        self.history: list[Call] = []
        self.successes: list[Call] = []
        self.totals: Counter[str] = Counter()
        self.failures: list[Call] = []

    def jobs(self) -> set[str]:
        return set(self.store.objects(JOBS))

    def populate(self) -> None:
        for tree in [f"{KEPT}/t0", f"{KEPT}/t0/t1", f"{KEPT}/t1", f"{KEPT}/t2", f"{OPEN}/t0", f"{OPEN}/t1"]:
            self.clients[0].call("resourceMkdir", uri=f"home:///{tree}")
            for name in FILE_NAMES[:5]:
                self.perform_all(self.clients[0], [self.planner.write(f"{tree}/{name}")])
        # The copy gives the first rounds some files with equal contents.
        self.perform_all(self.clients[0], [Call("copy", f"{OPEN}/t2", f"{OPEN}/t1")])
        self.end_round()

    def plan(self) -> list[list[Call]]:
        """Returns two calls for each client."""
        self.planner.update_view(self.store.objects(HOME))
        count = len(self.clients)
        return [
            list(calls)
            for calls in zip(self.planner.concurrent_calls(count), self.planner.concurrent_calls(count), strict=True)
        ]

    def perform_all(self, client: Client, calls: list[Call]) -> None:
        for planned in calls:
            for _ in range(MAX_ATTEMPTS if isinstance(planned, RetriedCall) else 1):
                call = replace(planned)
                self.history.append(call)
                perform(client, call)
                if call.answer == "cut off":
                    return
                if str(NOT_FOUND) not in call.answer:
                    break

    def burst(self) -> None:
        with ThreadPoolExecutor(len(self.clients)) as pool:
            list(pool.map(self.perform_all, self.clients, self.plan()))
        assert all(daemon.process.poll() is None for daemon in self.daemons), "a daemon ended by itself"

    def burst_with_a_kill(self) -> None:
        victim = self.rng.randrange(len(self.daemons))
        indexes = range(victim, len(self.clients), len(self.daemons))
        plans = self.plan()
        # On the directory store a move does not run as a job, so the victim gets a copy as well.
        for index, kind in zip(indexes, ["move tree", "copy tree"], strict=True):
            plans[index].insert(0, self.planner.of_kind(kind))
        durations = [call.end - call.start for call in self.successes if kind_of(call) == "copy tree"]
        delay = self.rng.uniform(0, 0.7 * statistics.median(durations or [0]))
        old_jobs = self.jobs()

        with ThreadPoolExecutor(len(self.clients)) as pool:
            workers = [pool.submit(self.perform_all, *pair) for pair in zip(self.clients, plans, strict=True)]
            while self.jobs() <= old_jobs and not all(workers[index].done() for index in indexes):
                time.sleep(0.001)
            time.sleep(delay)
            self.daemons[victim].kill()
            for worker in workers:
                worker.result()

        self.totals["kills"] += 1
        # The other daemon has answered all its calls, so a new record that is left is the victim's.
        if self.jobs() - old_jobs:
            self.totals["kills in a job"] += 1
        self.daemons[victim].start()
        for index in indexes:
            self.clients[index] = self.daemons[victim].connect()

    def work_until_quiet(self) -> None:
        """Keeps making calls until a killed daemon's jobs are taken over, at a pace that keeps the history short."""

        def is_quiet() -> bool:
            if not self.jobs():
                return True
            self.burst()
            time.sleep(1)
            return False

        eventually(is_quiet, "the jobs of the killed daemon to be taken over")

    def end_round(self) -> None:
        eventually(lambda: not self.jobs(), "the store to be quiet")
        files = without_markers(self.store.objects(HOME))
        verdict = judge(self.files, self.history, files)
        details = "\n".join([f"seed {SEED}", *map(str, self.history), f"before: {self.files}", f"after: {files}"])
        assert not verdict.lost, f"no call explains the loss of {list(verdict.lost.values())}\n{details}"
        assert not verdict.invented, f"no call wrote {verdict.invented}\n{details}"

        self.totals["moved"] += len(verdict.moved)
        self.totals["moved and unremovable"] += len(verdict.moved_and_unremovable)
        self.successes += [call for call in self.history if call.outcome is Outcome.DONE]
        self.failures += [call for call in self.history if call.answer.endswith(f"({FAILED})")]
        self.files = files
        self.history = []

    def calm_round(self) -> None:
        self.burst()
        self.end_round()

    def round_with_kills(self) -> None:
        for _ in range(MAX_KILLS):
            self.burst_with_a_kill()
            if self.totals["kills in a job"] == KILLS_IN_A_JOB:
                break
        self.work_until_quiet()
        self.end_round()

    def rare_kinds(self) -> list[str]:
        successes = Counter(kind_of(call) for call in self.successes)
        return [kind for kind in WEIGHTS if successes[kind] < SUCCESSES_OF_EACH_KIND]


@pytest.mark.parametrize("store", ["directory", "s3"], indirect=True)
def test_no_content_disappears_unless_a_call_removed_it(homes, store, request):
    is_directory = store.table["store"] == "dir"
    view = Disk(Path(store.table["path"])) if is_directory else Bucket(request.getfixturevalue("minio"), store.name)
    run = Run(view, [homes(store, log="info").start() for _ in range(2)])

    run.populate()
    for _ in range(CALM_ROUNDS):
        run.calm_round()
    run.round_with_kills()
    # Chance may have left a kind of call short of successes.
    for _ in range(4 * CALM_ROUNDS):
        if run.rare_kinds():
            run.calm_round()

    # The rounds were judged by what the store holds, so the daemons must serve just that.
    for client in run.clients[:2]:
        assert read_tree(client, KEPT) | read_tree(client, OPEN) == run.files

    print(f"{Counter(kind_of(call) for call in run.successes)}\n{run.totals}")
    assert run.rare_kinds() == []
    assert run.totals["moved and unremovable"] > run.totals["moved"] / 2
    assert run.totals["kills in a job"] >= KILLS_IN_A_JOB


@pytest.mark.parametrize("store", ["s3", "azure"], indirect=True)
def test_no_fault_of_the_bucket_reaches_a_client_or_loses_content(homes, store, request, tokens):
    if store.table["store"] == "s3":
        server = request.getfixturevalue("minio")
        view = Bucket(server, store.name)
    else:
        server = request.getfixturevalue("azurite")
        view = Container(server, store.name, tokens.mint())

    with FaultProxy(server, SEED) as proxy:
        run = Run(view, [homes(proxy.before(store), log="info").start() for _ in range(2)])
        run.populate()
        for number in range(4 * CALM_ROUNDS):
            if number < ROUNDS_WITH_FAULTS or run.rare_kinds() or not set(proxy.faults) >= set(proxy.KINDS):
                run.calm_round()
        for client in run.clients[:2]:
            assert read_tree(client, KEPT) | read_tree(client, OPEN) == run.files

    print(f"{Counter(kind_of(call) for call in run.successes)}\n{run.totals}\n{proxy.faults}")
    assert [str(call) for call in run.failures] == []
    assert run.rare_kinds() == []
    assert set(proxy.faults) >= set(FaultProxy.KINDS)


def lost_after(before: dict[str, bytes], calls: list[Call], after: dict[str, bytes]) -> list[str]:
    """Returns the original paths of the contents that the model finds lost."""

    def digests(files: dict[str, bytes]) -> dict[str, str]:
        return {path: digest(data) for path, data in files.items()}

    return sorted(path for paths in judge(digests(before), calls, digests(after)).lost.values() for path in paths)


def test_the_model_lets_opposite_moves_lose_one_file_and_not_both():
    before = {"a": b"1", "b": b"2"}
    calls = [Call("move", *ends, may_replace=True, outcome=Outcome.DONE) for ends in ["ab", "ba"]]
    assert lost_after(before, calls, {"a": b"1"}) == []
    assert lost_after(before, calls, {"b": b"2"}) == []
    assert lost_after(before, calls, {}) == ["a", "b"]


def test_the_model_takes_no_delete_of_a_copy_as_an_excuse():
    calls = [Call("copy", "b", "a", outcome=Outcome.DONE), Call("delete", "b", outcome=Outcome.DONE)]
    assert lost_after({"a/f": b"1"}, calls, {}) == ["a/f"]


@pytest.mark.parametrize(
    ("outcome", "end", "lost"),
    [(Outcome.DONE, 1, ["a/f"]), (Outcome.DONE, 3, []), (Outcome.REFUSED, 3, ["a/f"]), (Outcome.UNKNOWN, 1, [])],
    ids=["too early", "overlapping", "refused", "cut off"],
)
def test_the_model_knows_which_delete_can_have_met_a_moved_file(outcome, end, lost):
    calls = [Call("delete", "b", outcome=outcome, end=end), Call("move", "b", "a", outcome=Outcome.DONE, start=2)]
    assert lost_after({"a/f": b"1"}, calls, {}) == lost


def test_the_model_lets_no_move_explain_the_loss_of_a_write_to_its_source():
    calls = [
        Call("move", "b", "a", may_replace=True, outcome=Outcome.DONE),
        Call("write", "a", data=b"2", may_replace=True, outcome=Outcome.DONE),
    ]
    assert lost_after({"a": b"1"}, calls, {"b": b"2"}) == []
    assert lost_after({"a": b"1"}, calls, {"b": b"1"}) == ["a"]
