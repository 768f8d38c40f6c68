"""Coordinates out of one column of WKT, WKB, GeoJSON geometries or `[longitude, latitude]` pairs."""

import re

import numpy as np
import pyarrow as pa
import shapely

from dlan_tf.data.reading import values


def read_points(column: pa.ChunkedArray) -> tuple[pa.Array, pa.Array]:
    """Returns latitudes and longitudes, NaN for what is no geometry. A point inside an area stands for it."""
    if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
        codes, shapes = np.arange(len(column)), shapely.from_wkb(column.to_numpy(), on_invalid="ignore")
    else:
        codes, texts = values.codes(values.filled(column))
        shapes = np.array([_from_text(text.strip()) for text in texts.tolist()], object)
    points = shapely.point_on_surface(np.where(shapely.is_empty(shapes), np.array(None), shapes))
    return pa.array(shapely.get_y(points)[codes]), pa.array(shapely.get_x(points)[codes])


def _from_text(text: str) -> shapely.Geometry | None:
    if text.startswith("["):
        text = f'{{"type": "Point", "coordinates": {text}}}'
    if text.startswith("{"):
        # The JSON reader keeps numbers as text.
        return shapely.from_geojson(re.sub(r'"(-?\d[^"]*)"', r"\1", text), on_invalid="ignore")
    if text.startswith("0"):
        return shapely.from_wkb(text, on_invalid="ignore")
    return shapely.from_wkt(text.removeprefix("SRID=4326;"), on_invalid="ignore")
