"""`alcovectl grep` against ripgrep, on trees and patterns that come from fixed seeds."""

import os
import random
from urllib.parse import unquote

import pytest

from harness import HOME_AND_MEM, run

WORDS = ["alpha", "Alpha", "beta", "betamax", "é", "É", "naïve", "x1", "42", "a.b", "a+b", "(c)", "_id", "\t", "", " "]
FOLDERS = ["src", "lib", "build", ".hidden", "a b", "é"]
FILES = ["main.rs", "notes.md", "x.log", "keep.log", ".env", "data", "50%.txt", "build"]
RULES = ["*.log", "!keep.log", "build/", "/data", "lib/*.md", "**/src/main.rs", "# main.rs", ".*", "!.env", "é"]
ATOMS = ["alpha", "beta", "é", r"\d+", r"\w+", r"\s", "[a-c]", r"[^a-z\s]", ".", r"a\.b", "(x1|42)", "_", "a*", r"\b"]

# ripgrep's flags for what `alcovectl grep` does by default.
RG = ["rg", "--no-config", "--hidden", "--crlf", "--no-require-git", "--no-ignore-global", "--no-ignore-parent"]
RG += ["--line-number", "--with-filename", "--no-heading"]

SEEDS = range(*map(int, os.environ.get("ALCOVE_GREP_SEEDS", "0..6").split("..")))
QUERIES_PER_TREE = 25


def content(rng):
    # Now and then a file is long enough to be searched as a stream.
    count = 60_000 if rng.random() < 0.02 else rng.choice([0, 1, 3, 20, 200])
    lines = [" ".join(rng.choices(WORDS, k=rng.randrange(5))) + "." * (count > 200) * 12 for _ in range(count)]
    ending = rng.choice(["\n", "\n", "\r\n"])
    text = ending.join(lines) + rng.choice([ending, ""])
    encoding = rng.choice(["utf-8"] * 6 + ["utf-8-sig", "utf-16"])
    return (b"\0" if rng.random() < 0.1 else b"") + text.encode(encoding)


def plant(rng, folder, depth=0):
    folder.mkdir()
    for name in rng.sample(FOLDERS, rng.randrange(1, 4) if depth < 2 else 0):
        plant(rng, folder / name, depth + 1)
    for name in rng.sample(FILES, rng.randrange(1, 6)):
        if not (folder / name).exists():
            (folder / name).write_bytes(content(rng))
    if rng.random() < 0.5:
        (folder / ".gitignore").write_text("\n".join(rng.sample(RULES, 3)))


def query(rng):
    """Returns the arguments for `alcovectl grep`, and those that mean the same to ripgrep."""
    flags = [flag for flag in ["-i", "-w", "-l", "--no-ignore"] if rng.random() < 0.25]
    if rng.random() < 0.3:
        flags += ["-C", str(rng.randrange(1, 4))]
    if rng.random() < 0.25:
        flags += ["-F"]
        pattern = rng.choice([word for word in WORDS if word])
    else:
        pattern = rng.choice(["", "", "^"]) + "".join(rng.choices(ATOMS, k=rng.randrange(1, 4))) + rng.choice(["", "$"])

    ours, theirs = list(flags), list(flags)
    # To ripgrep a glob that includes wins over a `.gitignore`.
    if "--no-ignore" in flags and rng.random() < 0.6:
        ours += ["--include", "*.{rs,log}"]
        theirs += ["--glob", "*.{rs,log}"]
    if rng.random() < 0.2:
        excluded = rng.choice(["*.md", "lib", "src/*.rs"])
        ours += ["--exclude", excluded]
        theirs += ["--glob", f"!{excluded}"]
    return [*ours, "--", pattern], [*theirs, "--", pattern]


def lines_of(done, prefix):
    assert done.returncode in (0, 1), done.stderr
    lines = done.stdout.decode().replace("\r\n", "\n").split("\n")[:-1]
    return sorted(line.removeprefix(prefix) for line in lines if line != "--")


@pytest.mark.parametrize("seed", SEEDS)
def test_grep_finds_what_ripgrep_finds(daemon, tmp_path, seed):
    rng = random.Random(seed)
    plant(rng, tree := tmp_path / "tree")
    host = daemon(HOME_AND_MEM).start()
    host.ctl("sync", tree, "home:///tree")

    matches = 0
    for _ in range(QUERIES_PER_TREE):
        ours, theirs = query(rng)
        root = rng.choice([tree.as_uri(), "home:///tree"])
        found = host.ctl("grep", *ours, root, text=False, check=False)
        expected = run(*RG, *theirs, ".", cwd=tree, text=False, check=False)

        # No word has a `%`, so only the URI is decoded.
        found_lines = sorted(map(unquote, lines_of(found, f"{root}/")))
        assert found_lines == lines_of(expected, "./"), (ours, root)
        assert found.returncode == expected.returncode
        matches += len(found_lines)
    assert matches > 0
