"""Reading and writing files, against the disk's own filesystem and against bindfs."""

import itertools
import os
import random
import string
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from harness import (
    Project,
    Row,
    at_most,
    expect,
    medians,
    medians_of_trials,
    process,
    project,
    run,
    seconds,
)

TREE_FILES = 10_000
TREE_FILE_BYTES = 4096
FILES_IN_FOLDER = 100
CREATED_FILES = 2_000
CREATED_FILE_BYTES = 1024
LARGE_BYTES = 256_000_000
# What `cat` and `cp` use.
BLOCK_BYTES = 128 * 1024
ROUNDS = 5
# Ends one file in each folder, so that grep reads everything and prints little.
NEEDLE = "NEEDLE"
KNOWLEDGE = '[knowledge.host]\ndir = "host"\n'


def filesystem(path: Path) -> str:
    return run("findmnt", "-no", "FSTYPE", "--target", path).split()[-1]


def texts(count: int, size: int) -> Iterator[bytes]:
    """Lines of made-up words. No two are alike, so none can be stored as a copy."""
    chance = random.Random(1)
    words = [
        "".join(chance.choices(string.ascii_lowercase, k=7)) + end
        for end in (" " * 9 + "\n") * 2_000
    ]
    for _ in range(count):
        yield "".join(chance.choices(words, k=size // 8)).encode()


def save(path: str | Path, content: bytes) -> None:
    """With no system call but open, write and close."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    try:
        expect("bytes written", os.write(file, content), len(content))
    finally:
        os.close(file)


def write_tree(root: Path) -> None:
    for number, text in enumerate(texts(TREE_FILES, TREE_FILE_BYTES)):
        folder = root / str(number // FILES_IN_FOLDER)
        if number % FILES_IN_FOLDER == 0:
            folder.mkdir(parents=True)
            ending = f"{NEEDLE}\n".encode()
            text = text[: -len(ending)] + ending
        save(folder / f"{number}.md", text)


def grep(tree: Path) -> float:
    found: list[str] = []
    time = seconds(lambda: found.append(run("grep", "-r", NEEDLE, tree)))
    expect("lines found", found[0].count(NEEDLE), TREE_FILES // FILES_IN_FOLDER)
    return time


def first_grep(made: Project, tree: str) -> float:
    with made.new_view() as view:
        return grep(view / tree)


def reading(binary: Path) -> Iterator[Row]:
    with project(binary, KNOWLEDGE) as made:
        host, disk = made.home / "host", filesystem(made.home)
        write_tree(host)
        view = made.mount()
        write_tree(view / "memory/tree")
        made.settle()

        for tree in "knowledge/host", "memory/tree":
            where = f"{TREE_FILES:,} files of 4 KB in `{tree.partition('/')[0]}`"
            ours, theirs = medians_of_trials(
                ROUNDS, partial(grep, view / tree), partial(grep, host)
            )
            target = 4 if tree.startswith("knowledge") else 4.5
            yield at_most(target, f"`grep -r`, {where}, warm", ours, disk, theirs)

            listed = run("ls", "-lR", view / tree).count(".md\n")
            expect("files listed", listed, TREE_FILES)
            ours, theirs = medians(
                ROUNDS, process("ls", "-lR", view / tree), process("ls", "-lR", host)
            )
            yield at_most(1.5, f"`ls -lR`, {where}, warm", ours, disk, theirs)

            # Not in turns: the end of a view would slow the baseline that follows it.
            [theirs] = medians_of_trials(ROUNDS, partial(grep, host))
            [ours] = medians_of_trials(3, partial(first_grep, made, tree))
            work = f"`grep -r`, {where}, first in a new view"
            yield at_most(20, work, ours, disk, theirs)


def creator(parent: Path) -> Callable[[], float]:
    """Each trial fills a new folder."""
    folders = (parent / f"round-{number}" for number in itertools.count())
    supply = texts((ROUNDS + 1) * CREATED_FILES, CREATED_FILE_BYTES)

    def trial() -> float:
        folder = next(folders)
        folder.mkdir()
        wanted = {f"{folder}/{n}.md": next(supply) for n in range(CREATED_FILES)}
        time = seconds(lambda: list(itertools.starmap(save, wanted.items())))
        sizes = [path.stat().st_size for path in folder.iterdir()]
        expect("bytes created", sum(sizes), CREATED_FILES * CREATED_FILE_BYTES)
        return time

    return trial


def creating(binary: Path) -> Iterator[Row]:
    with project(binary) as made:
        # The baseline goes first, so that the daemon's indexing cannot slow it.
        [theirs] = medians_of_trials(ROUNDS, creator(made.home))
        [ours] = medians_of_trials(ROUNDS, creator(made.mount() / "memory"))
        work = f"Create {CREATED_FILES:,} files of 1 KiB in `memory`"
        yield at_most(10, work, ours, filesystem(made.home), theirs)


@contextmanager
def bindfs(folder: Path) -> Iterator[Path]:
    mount = folder.with_name("bindfs")
    mount.mkdir(exist_ok=True)
    # An ordinary user may not allow others, and ctxfs does not by default.
    run("bindfs", "--no-allow-other", folder, mount)
    try:
        yield mount
    finally:
        run("fusermount3", "-uz", mount)


def first_read(mount: Callable[[], AbstractContextManager[Path]], name: str) -> float:
    """Through a new mount. The host's own copy is in the page cache."""

    def read(path: Path) -> None:
        block, total = bytearray(BLOCK_BYTES), 0
        with path.open("rb", buffering=0) as file:
            while count := file.readinto(block):
                total += count
        expect("bytes read", total, LARGE_BYTES)

    with mount() as root:
        return seconds(partial(read, root / name))


def copy(original: Path, folder: Path) -> float:
    """Until `close` returns. Neither side is asked to sync."""
    target = folder / "copy.bin"
    words = f"if={original}", f"of={target}", f"bs={BLOCK_BYTES}", "status=none"
    time = seconds(process("dd", *words))
    run("cmp", original, target)
    target.unlink()
    return time


def large_file(binary: Path) -> Iterator[Row]:
    with project(binary, KNOWLEDGE) as made:
        host = made.home / "host"
        host.mkdir()
        original = host / "large.bin"
        save(original, os.urandom(LARGE_BYTES))
        run("sync", original)
        view = made.mount()
        made.settle()
        what = f"A {LARGE_BYTES // 1_000_000} MB file"

        ours, theirs = medians_of_trials(
            ROUNDS,
            partial(first_read, made.new_view, "knowledge/host/large.bin"),
            partial(first_read, partial(bindfs, host), "large.bin"),
        )
        work = f"{what}: first read from `knowledge`"
        yield at_most(1.5, work, ours, "bindfs", theirs)

        # The baseline goes first, so that the store's tidying cannot slow it.
        scratch = made.home / "scratch"
        scratch.mkdir()
        with bindfs(scratch) as mount:
            [theirs] = medians_of_trials(3, partial(copy, original, mount))
        [ours] = medians_of_trials(3, partial(copy, original, view / "pad"))
        yield at_most(4, f"{what}: write to `pad`", ours, "bindfs", theirs)


GROUPS = {"read": reading, "create": creating, "large": large_file}
