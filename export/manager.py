"""Keeps the newest working versions of a base folder loaded, and lends them to requests."""

import gc
import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis.get_model_metadata_pb2 import SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse, ModelVersionStatus
from tensorflow_serving.apis.model_pb2 import ModelSpec

from dlan_tf.errors import InputError
from dlan_tf.export.loaded import LoadedVersion
from dlan_tf.export.status import invalid, not_found
from dlan_tf.export.versions import version_folders

logger = logging.getLogger(__name__)


class VersionManager:
    """A new version is loaded and warmed up before the one that it replaces goes, and that one finishes its requests.

    One thread calls `open`, `refresh` and `close`. Any thread may call the rest.
    """

    def __init__(self, base: Path, name: str, keep: int = 1) -> None:
        self._base, self.name, self._keep = base, name, keep
        self._changed = threading.Condition()
        self._loaded: dict[int, LoadedVersion] = {}
        self._borrowers: Counter[int] = Counter()
        self._statuses: dict[int, ModelVersionStatus] = {}
        self._broken: dict[int, object] = {}

    @property
    def versions(self) -> list[int]:
        with self._changed:
            return sorted(self._loaded)

    def open(self) -> None:
        """The first load, which has to find something to serve."""
        self.refresh()
        if self._loaded:
            return
        if self._statuses:
            version = max(self._statuses)
            cause = self._statuses[version].status.error_message
            raise InputError(f"{self._base}: no version loads. Export the model again. Version {version}: {cause}")
        if (self._base / "saved_model.pb").exists():
            raise InputError(f"{self._base} is one SavedModel. Give the folder that holds it as a numbered version.")
        raise InputError(f"{self._base} holds no numbered version. Write one with `dlan export RUN {self._base}`.")

    def refresh(self) -> None:
        """Follows the base folder. If nothing in it works, whatever is loaded stays."""
        wanted: list[int] = []
        known_broken = dict(self._broken)
        for version, folder in reversed(version_folders(self._base).items()):
            if len(wanted) < self._keep and (version in self._loaded or self._load(version, folder)):
                wanted.append(version)
        for version, files in self._broken.items():
            # With nothing loaded, `open` raises the cause instead.
            if self._loaded and known_broken.get(version) != files:
                cause = self._statuses[version].status.error_message
                logger.warning("Skipped version %d of %s, which does not load: %s", version, self.name, cause)
        if wanted:
            for version in set(self._loaded).difference(wanted):
                self._unload(version)

    def close(self) -> None:
        for version in self.versions:
            self._unload(version)

    @contextmanager
    def borrow(self, spec: ModelSpec) -> Iterator[tuple[int, LoadedVersion]]:
        """The version that a request asks for, which stays loaded until the block ends."""
        if not spec.name:
            raise invalid("ModelSpec has no name specified.")
        if spec.HasField("version_label"):
            raise invalid(f"Unrecognized servable version label: {spec.version_label}")
        specific = spec.HasField("version")
        with self._changed:
            version = spec.version.value if specific else max(self._loaded, default=-1)
            if spec.name != self.name or version not in self._loaded:
                asked = f"Specific({spec.name}, {version})" if specific else f"Latest({spec.name})"
                raise not_found(f"Servable not found for request: {asked}")
            loaded = self._loaded[version]
            self._borrowers[version] += 1
        try:
            yield version, loaded
        finally:
            with self._changed:
                self._borrowers[version] -= 1
                self._changed.notify_all()

    def metadata(self, spec: ModelSpec) -> tuple[ModelSpec, SignatureDefMap]:
        with self.borrow(spec) as (version, loaded):
            answering = ModelSpec(name=self.name, version={"value": version})
            return answering, SignatureDefMap(signature_def=loaded.meta_signatures)

    def status(self, spec: ModelSpec) -> GetModelStatusResponse:
        """The state of one version, or of all that were ever tried, newest first."""
        with self._changed:
            statuses = dict(self._statuses) if spec.name == self.name else {}
        if spec.HasField("version"):
            if spec.version.value not in statuses:
                raise not_found(f"Could not find version {spec.version.value} of model {spec.name}")
            return GetModelStatusResponse(model_version_status=[statuses[spec.version.value]])
        if not statuses:
            raise not_found(f"Could not find any versions of model {spec.name}")
        return GetModelStatusResponse(model_version_status=[statuses[key] for key in sorted(statuses, reverse=True)])

    def _load(self, version: int, folder: Path) -> bool:
        # A broken version gets another try when its files change: it may only have been halfway through a copy.
        files = _listing(folder)
        if self._broken.get(version) == files:
            return False
        self._set_state(version, "LOADING")
        loaded = None
        try:
            loaded = LoadedVersion(folder)
            loaded.warm_up()
        except Exception as error:  # Damaged files fail in more ways than can be listed.
            if loaded:
                loaded.close()
            self._broken[version] = files
            self._set_state(version, "END", *_code_and_cause(error))
            return False
        with self._changed:
            self._loaded[version] = loaded
            self._set_state(version, "AVAILABLE")
        logger.info("Loaded version %d of %s.", version, self.name)
        return True

    def _unload(self, version: int) -> None:
        with self._changed:
            loaded = self._loaded.pop(version)
            self._set_state(version, "UNLOADING")
            self._changed.wait_for(lambda: not self._borrowers[version])
        loaded.close()
        # A graph is full of cycles, and a quiet server may not reach a full collection for days.
        gc.collect()
        self._set_state(version, "END")
        logger.info("Unloaded version %d of %s.", version, self.name)

    def _set_state(self, version: int, state: str, code: int = tf.errors.OK, cause: str = "") -> None:
        status = ModelVersionStatus(version=version, state=state, status={"error_code": code, "error_message": cause})
        with self._changed:
            self._statuses[version] = status


def _code_and_cause(error: BaseException) -> tuple[int, str]:
    # Python's session wraps the runtime's one-line message in pages of stack traces.
    while isinstance(error.__context__, tf.errors.OpError):
        error = error.__context__
    code, message = (
        (error.error_code, error.message) if isinstance(error, tf.errors.OpError) else (tf.errors.DATA_LOSS, str(error))
    )
    return code, message.strip().partition("\n")[0]


def _listing(folder: Path) -> object:
    """Something that differs once any file under the folder has changed."""
    try:
        return {path: (stat.st_size, stat.st_ctime_ns) for path in folder.rglob("*") for stat in [path.lstat()]}
    except OSError as error:
        return str(error)
