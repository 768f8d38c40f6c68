"""The folder `RUN.unfinished`, which holds a run's checkpoints until `RUN` itself is whole."""

import contextlib
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from dlan_tf.errors import InputError, NotSaved
from dlan_tf.runs.folder import check_free
from dlan_tf.training.checkpoint import SUFFIX
from dlan_tf.writing import DRAFT_PREFIX

FORMAT_VERSION = 2
RECIPE_FILE = "recipe.json"
LOCK_FILE = "train.lock"

Recipe = Mapping[str, Any]


def differences(first: Recipe, second: Recipe, words: tuple[str, str]) -> str:
    """Such as `seed was 0 and is now 1`, for the words `("was", "and is now")`. Empty if the recipes are the same."""
    names = [name for name in {**first, **second} if first.get(name) != second.get(name)]
    # Another model has other defaults throughout, which would bury the cause.
    names = ["model"] if "model" in names else names
    return "; ".join(f"{name} {words[0]} {first.get(name)} {words[1]} {second.get(name)}" for name in names)


def unfinished_folder(out: Path) -> Path:
    out = out.resolve()
    return out.parent / f"{out.name}.unfinished"


@contextlib.contextmanager
def claim(out: Path) -> Iterator[Path]:
    """Keeps other processes off `out`. The folder stays behind only if it holds a checkpoint that is worth resuming."""
    check_free(out)
    folder = unfinished_folder(out)
    folder.mkdir(exist_ok=True)
    lock = filelock.FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another process is training into {out}. Wait for it, or give another --out.") from None
    try:
        yield folder
        _remove_checkpoints(folder)
    except NotSaved:
        # The same command would fail again, and a corrected one would be refused.
        _remove_checkpoints(folder)
        raise
    finally:
        for draft in folder.glob(f"{DRAFT_PREFIX}*"):
            shutil.rmtree(draft)
        if not _has_checkpoint(folder):
            _remove_checkpoints(folder)
            (folder / RECIPE_FILE).unlink(missing_ok=True)
        lock.release()
        if not _has_checkpoint(folder):
            # Whatever else is in the folder is not ours, and keeps it.
            with contextlib.suppress(OSError):
                (folder / LOCK_FILE).unlink(missing_ok=True)
                folder.rmdir()


def _has_checkpoint(folder: Path) -> bool:
    return any(folder.glob(f"*{SUFFIX}"))


def _remove_checkpoints(folder: Path) -> None:
    for file in folder.glob(f"*{SUFFIX}"):
        file.unlink()


def begin(folder: Path, recipe: Recipe) -> bool:
    """Records what a run is made from; or, if there are checkpoints, checks that they were. Returns which."""
    file = folder / RECIPE_FILE
    if not _has_checkpoint(folder):
        file.write_text(json.dumps({"format_version": FORMAT_VERSION, "recipe": recipe}, indent=2) + "\n")
        return False
    anew = f"remove {folder} to start anew."
    try:
        record = json.loads(file.read_text())
        version, earlier = record["format_version"], dict(record["recipe"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is missing or damaged: {anew}") from error
    if version != FORMAT_VERSION:
        raise InputError(f"{file} has format {version}, from another dlan-tf. Finish the run with that one, or {anew}")
    if changed := differences(earlier, recipe, ("was", "and is now")):
        raise InputError(
            f"an unfinished run has this --out, but differs: {changed}. "
            f"Repeat its command, give another --out, or {anew}"
        )
    return True
