"""DLAN: the default model and the paper's. `DLAN(catalog)` makes either."""

from dlan_tf.models.dlan.base import DLAN
from dlan_tf.models.dlan.default import DefaultDLAN
from dlan_tf.models.dlan.paper import PaperDLAN

__all__ = ["DLAN", "DefaultDLAN", "PaperDLAN"]
