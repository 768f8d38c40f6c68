"""What a user may be told of a place."""

import pandas as pd

from dlan_tf.data.columns import COORDINATES, LABELS, PLACE, TIME, USER
from dlan_tf.data.preparing.catalog import Catalog


def describe_places(catalog: Catalog, rows: pd.DataFrame, history: pd.DataFrame | None = None) -> pd.DataFrame:
    """Adds the catalog's columns for each row's `poi_id`, as its `user_id` may see them.

    A place that is unknown, or private to others, is described only from that user's own check-ins in `history`.
    """
    place = catalog.place_ids.get_indexer(rows[PLACE])
    is_shown = catalog.may_see(catalog.user_ids.get_indexer(rows[USER]), place)
    facts = catalog.places.iloc[place].set_axis(rows.index).where(pd.Series(is_shown, rows.index), axis=0)
    if history is not None and not is_shown.all():
        hidden, columns = rows.loc[~is_shown, [USER, PLACE]], [x for x in (*LABELS, *COORDINATES) if x in history]
        sent = history[history[PLACE].isin(hidden[PLACE])].sort_values(TIME, kind="stable")
        sent = (
            sent.astype({USER: hidden[USER].dtype, PLACE: hidden[PLACE].dtype}).groupby([USER, PLACE])[columns].last()
        )
        told = hidden.join(sent, on=[USER, PLACE])
        for name in set(columns) & set(facts):
            facts.loc[~is_shown, name] = told[name].astype(facts[name].dtype).to_numpy()
    return rows.join(facts)
