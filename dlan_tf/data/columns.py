"""The column names of the check-in table and of listings."""

USER = "user_id"
PLACE = "poi_id"
TIME = "timestamp"
LATITUDE = "latitude"
LONGITUDE = "longitude"
CATEGORY = "category"
NAME = "name"
OPENING_HOURS = "opening_hours"
# Only in a log that was read with a split of its own, where it names one of `PARTS`.
SPLIT = "split"
PARTS = ("train", "validation", "test")

COORDINATES = (LATITUDE, LONGITUDE)
LABELS = (CATEGORY, NAME)
FIELDS = (USER, PLACE, TIME, *COORDINATES, *LABELS)
LISTING_FIELDS = (PLACE, *COORDINATES, *LABELS, OPENING_HOURS)

# Before a field in `--column`, where it is one of the listings.
LISTINGS_PREFIX = "listings."

STRING = "string[pyarrow]"
