import dataclasses

from dlan_tf.models.baselines.stgn import STGN, STGNSettings


@dataclasses.dataclass(frozen=True)
class STGCNSettings(STGNSettings):
    d: int = 32


class STGCN(STGN):
    """`STGN` with coupled input and forget gates: it forgets as much as it admits. The departures are the same."""

    Settings = STGCNSettings
    coupled = True
