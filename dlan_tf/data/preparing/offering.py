"""Rearranges a catalog for what is on offer today. It needs no log, and the model no training."""

import dataclasses
import time
from typing import Any

import numpy as np
import pandas as pd

from dlan_tf.data import local_time
from dlan_tf.data.columns import CATEGORY, LATITUDE, LONGITUDE, NAME, OPENING_HOURS, PLACE
from dlan_tf.data.preparing import place_statistics
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.privacy import Privacy
from dlan_tf.data.zones import zones_of
from dlan_tf.errors import InputError


def offering(catalog: Catalog, listings: pd.DataFrame | None = None) -> Catalog:
    """The catalog as it is served: under the privacy rule, and with any clean `listings` in place of its own."""
    table = _places(catalog, listings)
    table = table.iloc[np.lexsort((-table["check_ins"], -table["visitors"], ~table["shared"], ~table["listed"]))]
    old, users = table["row"].to_numpy(), len(catalog.user_ids)
    new = np.full(len(catalog), -1, np.int64)
    new[old[old >= 0]] = np.flatnonzero(old >= 0)

    def moved(values: np.ndarray) -> Any:
        """A place that nobody has visited has zeros."""
        return np.concatenate([values, np.zeros((1, *values.shape[1:]), values.dtype)])[old]

    def texts(name: str) -> pd.Index:
        return pd.Index(table[name].to_numpy(object)).astype(str)

    category, categories = pd.factorize(texts(CATEGORY), sort=True)
    zone, zones = zones_of(table[LATITUDE], table[LONGITUDE])
    has_listings = catalog.has_listings or listings is not None
    return dataclasses.replace(
        catalog,
        place_ids=pd.Index(table.index.to_numpy(object)).astype(str),
        categories=categories,
        names=texts(NAME),
        opening_hours=texts(OPENING_HOURS),
        zones=pd.Index(zones),
        latitude=table[LATITUDE].to_numpy(float),
        longitude=table[LONGITUDE].to_numpy(float),
        category=category.astype(np.int32),
        zone=zone,
        offsets=local_time.offset_table(zones, catalog.origin),
        frequented=table["frequented"].to_numpy(bool),
        private_visits=np.sort(new[catalog.private_visits // users] * users + catalog.private_visits % users),
        **{name: moved(getattr(catalog, name)) for name in ("visitors", "check_ins", *place_statistics.PER_PLACE)},
        **place_statistics.moved_links(catalog.link_start, catalog.link_place, catalog.link_users, new, len(table)),
        public=int(table["listed" if has_listings else "shared"].sum()),
        shared=int(table["shared"].sum()),
        has_listings=has_listings,
        ranks_all=False,
    )


def of_listings(listings: pd.DataFrame, privacy: Privacy) -> Catalog:
    """The catalog of a city that has no log yet. It has learned from nothing, so any check-in is later."""
    none = np.zeros(0, np.int32)
    blanks: dict[Any, Any] = {pd.Index: pd.Index([], dtype=str), np.ndarray: none, int: 0, bool: False}
    fields = {field.name: blanks[field.type] for field in dataclasses.fields(Catalog)} | place_statistics.neutral(0)
    fields |= place_statistics.of_first_visits(none, none, none, (0, 0), 0)
    fields |= {"min_visitors": privacy.min_visitors, "private_categories": pd.Index(privacy.categories)}
    fields |= {"origin": local_time.monday_before(int(time.time())), "time_step": 1, "knows_visitors": True}
    return offering(Catalog(**fields), listings)


def listings_of(catalog: Catalog) -> pd.DataFrame | None:
    """The listings that a catalog has, if any."""
    if not catalog.has_listings:
        return None
    table = _places(catalog, None)[: catalog.public]
    return table[[LATITUDE, LONGITUDE, CATEGORY, NAME, OPENING_HOURS]].rename_axis(PLACE).reset_index()


def _places(catalog: Catalog, listings: pd.DataFrame | None) -> pd.DataFrame:
    """A row for each place that is visited or listed, with its `row` in the catalog, or -1."""
    columns = {
        NAME: catalog.names,
        CATEGORY: catalog.categories[catalog.category],
        OPENING_HOURS: catalog.opening_hours,
    }
    arrays = {name: getattr(catalog, name) for name in (LATITUDE, LONGITUDE, "visitors", "check_ins", "frequented")}
    table = pd.DataFrame(columns | arrays | {"row": np.arange(len(catalog))}, catalog.place_ids)
    table["listed"] = catalog.has_listings & (table["row"] < catalog.public)
    if listings is not None:
        told = listings.set_index(listings[PLACE].astype(str))
        known = table.reindex(told.index)
        labels = {name: told[name].astype(str).mask(told[name] == "", known[name]).fillna("") for name in columns}
        # A home stays one, whether the listing or the log calls it that.
        is_home = _is_residential(catalog, labels[CATEGORY]) | _is_residential(catalog, known[CATEGORY].fillna(""))
        counts = known[["visitors", "check_ins", "row"]].fillna({"row": -1}).fillna(0).astype(np.int64)
        listed = counts.assign(**labels, listed=~is_home, frequented=known["frequented"].eq(True) & ~is_home)
        listed[[LATITUDE, LONGITUDE, OPENING_HOURS]] = told[[LATITUDE, LONGITUDE, OPENING_HOURS]]
        if not listed["listed"].any():
            raise InputError("the listings have no place that is not residential, so there is nothing to recommend.")
        others = table[~table.index.isin(told.index)].assign(listed=False)
        # With an empty table, pandas 2 would warn of the columns' types.
        table = pd.concat([listed, others]) if len(others) else listed
        table = table[table["listed"] | (table["visitors"] > 0)]
    return table.assign(shared=table["listed"] | table["frequented"])


def _is_residential(catalog: Catalog, categories: pd.Series) -> np.ndarray:
    codes, names = pd.factorize(categories)
    return catalog.privacy.is_residential(names)[codes]
