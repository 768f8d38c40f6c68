from dlan_tf.models.baselines.stgn import STGN


class STGCN(STGN, stored_as="STGCN"):
    """`STGN` with coupled input and forget gates: it forgets as much as it admits. The departures are the same."""

    coupled = True
