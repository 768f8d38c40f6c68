"""Every model by its name: its class, and the settings in which it differs from the class's defaults."""

from typing import Any

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.errors import check_choice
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


def settings_of(name: str, /, **settings: Any) -> Settings:
    """A model's full settings. Refuses an unknown name or setting without building anything."""
    check_choice("model", name, MODELS)
    kind, preset = MODELS[name]
    return kind.Settings.of(preset | settings)


def create_model(name: str, catalog: Catalog, /, *, dtype: Any = None, **settings: Any) -> Recommender:
    """An untrained model, such as `create_model("dlan-paper", data.catalog, heads=3)`."""
    check_choice("model", name, MODELS)
    kind, preset = MODELS[name]
    return kind(catalog, name=name, dtype=dtype, **(preset | settings))
