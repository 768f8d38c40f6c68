"""The public places that queries rank, one a column: all of them, or those that were retrieved for each query."""

from typing import Any

from keras import ops

from dlan_tf.data.preparing.place_tree import FAN
from dlan_tf.layers.base import Tensor, gather
from dlan_tf.layers.catalog_tensors import CatalogTensors, Runs
from dlan_tf.layers.rows import flat_index, pick

# Why a leaf was retrieved. A query's scores are normalised without the later kinds, so that a filter changes none.
FOR_THE_USER, FOR_THE_POINT, FOR_A_FILTER, _NOT_AT_ALL = range(4)


class Pool:
    """The first `width` places of the catalog, each in the column of its number.

    Attributes:
        places: What `CatalogTensors.take` needs to look them up.
        least_width: The number of columns that is known before the graph runs.
    """

    def __init__(self, tensors: CatalogTensors, width: int) -> None:
        self.tensors, self.least_width = tensors, width
        self.places: Any = slice(width)
        self.width: Any = width

    def places_at(self, columns: Tensor) -> Tensor:
        return columns

    def columns_of(self, places: Tensor, rows: Tensor = None) -> Tensor:
        """The columns of `(B, n)` places, or of a flat list of them with each one's row. -1 for those not here."""
        return ops.where(places < self.width, places, -1)

    def spread(self, by_kind: Tensor, table: str) -> Tensor:
        """`(B, width)`, from `(B, kinds)` values and the table that has each place's kind."""
        # Whole rows are gathered many times as quickly as single numbers.
        return ops.transpose(gather(ops.transpose(by_kind), self.tensors.take(table, self.places)[0]))

    def only(self, values: Tensor, up_to: int, otherwise: Any) -> Tensor:
        """Keeps the values of the places that were retrieved for this reason or an earlier one."""
        return values


class RetrievedPool(Pool):
    """The places of some leaves of the `PlaceTree`.

    `numbers` are the `(B, width)` places.

    Args:
        found: For each reason, `(B, n)` leaves. They may repeat.
        log_rest: `(B, 1)` each: for the user and for the point, the log of the weight of all that was not retrieved.
        is_complete: `(B,)`: whether no other place could pass the query's filters.
    """

    def __init__(
        self, tensors: CatalogTensors, found: list[Tensor], log_rest: tuple[Tensor, Tensor], is_complete: Tensor
    ) -> None:
        super().__init__(tensors, found[FOR_THE_USER].shape[1] * FAN)
        self.log_rest, self.is_complete = log_rest, is_complete
        tagged = ops.concatenate([leaves * 4 + reason for reason, leaves in enumerate(found)], axis=1)
        count = tagged.shape[1] or ops.shape(tagged)[1]
        tagged = -ops.top_k(-tagged, count)[0]
        self._leaves, self.width = tagged // 4, count * FAN
        is_repeat = ops.pad(ops.equal(self._leaves[:, 1:], self._leaves[:, :-1]), [(0, 0), (1, 0)])
        places = tensors.take("tree_leaves", self._leaves)
        reason = ops.where((places < 0) | ops.expand_dims(is_repeat, 2), _NOT_AT_ALL, ops.expand_dims(tagged % 4, 2))
        self._reason, self.numbers = (ops.reshape(x, [-1, self.width]) for x in (reason, ops.maximum(places, 0)))
        self.places = Runs(self._leaves)

    def places_at(self, columns: Tensor) -> Tensor:
        return pick(self.numbers, columns)

    def columns_of(self, places: Tensor, rows: Tensor = None) -> Tensor:
        public, span = self.tensors.public, self.tensors.tables["tree_leaves"].shape[0]
        rows = flat_index(ops.zeros_like(places), 1) if rows is None else rows
        slot = self.tensors.take("tree_slot", ops.clip(places, 0, public - 1))
        # All rows' leaves as one sorted list. Of equal leaves the first counts, as above.
        leaves, wanted = ops.reshape(flat_index(self._leaves, span), [-1]), rows * span + slot // FAN
        at = ops.reshape(ops.cast(ops.searchsorted(leaves, ops.reshape(wanted, [-1])), "int32"), ops.shape(wanted))
        is_here = ops.equal(gather(ops.pad(leaves, [(0, 1)], constant_values=-1), at), wanted)
        return ops.where(is_here & (places >= 0) & (places < public), at * FAN - rows * self.width + slot % FAN, -1)

    def spread(self, by_kind: Tensor, table: str) -> Tensor:
        return pick(by_kind, self.tensors.take(table, self.places))

    def only(self, values: Tensor, up_to: int, otherwise: Any) -> Tensor:
        return ops.where(self._reason <= up_to, values, otherwise)
