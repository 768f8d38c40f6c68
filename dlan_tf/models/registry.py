"""Every model by its name: its class, and the settings in which it differs from the class's defaults."""

import importlib
import sys
from typing import Any

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.errors import InputError, check_choice
from dlan_tf.models.baselines.baseline import Baseline
from dlan_tf.models.baselines.counting import CountingBaseline
from dlan_tf.models.baselines.fpmc_lr import FPMCLR
from dlan_tf.models.baselines.frequency import Frequency
from dlan_tf.models.baselines.markov import Markov
from dlan_tf.models.baselines.nearby import Nearby
from dlan_tf.models.baselines.plspl import PLSPL
from dlan_tf.models.baselines.popularity import Popularity
from dlan_tf.models.baselines.prme import PRME
from dlan_tf.models.baselines.routine import Routine
from dlan_tf.models.baselines.st_rnn import STRNN
from dlan_tf.models.baselines.stan import STAN
from dlan_tf.models.baselines.stgcn import STGCN
from dlan_tf.models.baselines.stgn import STGN
from dlan_tf.models.dlan import DLAN as DLAN
from dlan_tf.models.dlan import DefaultDLAN, PaperDLAN
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.settings import Settings

MODELS: dict[str, tuple[type[Recommender], dict[str, Any]]] = {
    "dlan": (DefaultDLAN, {}),
    "dlan-paper": (PaperDLAN, {}),
    "dlan-vv": (PaperDLAN, {"intervals": False}),
    "dlan-u": (PaperDLAN, {"friends": 0}),
    "dlan-mha": (PaperDLAN, {"heads": 1}),
    "dlan-base": (PaperDLAN, {"intervals": False, "friends": 0, "heads": 1}),
    "fpmc-lr": (FPMCLR, {}),
    "prme": (PRME, {}),
    "st-rnn": (STRNN, {}),
    "stgn": (STGN, {}),
    "stgcn": (STGCN, {}),
    "plspl": (PLSPL, {}),
    "stan": (STAN, {}),
    "popularity": (Popularity, {}),
    "frequency": (Frequency, {}),
    "markov": (Markov, {}),
    "routine": (Routine, {}),
    "nearby": (Nearby, {}),
}
BASELINES = tuple(name for name, (kind, _) in MODELS.items() if issubclass(kind, Baseline))
COUNTING_BASELINES = tuple(name for name, (kind, _) in MODELS.items() if issubclass(kind, CountingBaseline))
# Classes of one's own that were handed over as such, which an import may not find again.
_GIVEN: dict[str, type[Recommender]] = {}

Model = str | type[Recommender]


def label_of(model: Model) -> str:
    """A model's name, or `package.module:Class`."""
    if not isinstance(model, type):
        return model
    _GIVEN[label := f"{model.__module__}:{model.__name__}"] = model
    return label


def find_model(model: Model) -> tuple[type[Recommender], dict[str, Any]]:
    """Nothing else imports a user's code, and only the user's own words may reach it."""
    label = label_of(model)
    if not isinstance(label, str) or ":" not in label:
        check_choice("model", label, [*MODELS, "package.module:Class"])
        return MODELS[label]
    kind = _GIVEN.get(label) or _imported(label)
    if not (isinstance(kind, type) and issubclass(kind, Recommender)):
        raise InputError(f"--model {label}: it must be a class that extends dlan_tf.Recommender.")
    return kind, {}


def _imported(label: str) -> Any:
    module, _, name = label.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise InputError(f'"{label}" is not package.module:Class, as in my_models:MyModel for the file my_models.py.')
    if "" not in sys.path:  # a command does not look in the current folder by itself
        sys.path.append("")
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"--model {label}: {error}. Install it, or run the command in its folder.") from None
    if not hasattr(found, name):
        raise InputError(f"--model {label}: the module {module} has no {name}. Check the class's name.")
    return getattr(found, name)


def settings_of(model: Model, /, **settings: Any) -> Settings:
    """A model's full settings. Refuses an unknown name or setting without building anything."""
    kind, preset = find_model(model)
    return kind.Settings.of(preset | settings)


def create_model(model: Model, catalog: Catalog, /, *, dtype: Any = None, **settings: Any) -> Recommender:
    """An untrained model, such as `create_model("dlan-paper", data.catalog, heads=3)`."""
    kind, preset = find_model(model)
    return kind(catalog, name=model if model in MODELS else None, dtype=dtype, **(preset | settings))
