"""The column names of the check-in table."""

USER = "user_id"
PLACE = "poi_id"
TIME = "timestamp"
LATITUDE = "latitude"
LONGITUDE = "longitude"
CATEGORY = "category"
NAME = "name"

COORDINATES = (LATITUDE, LONGITUDE)
LABELS = (CATEGORY, NAME)
FIELDS = (USER, PLACE, TIME, *COORDINATES, *LABELS)

STRING = "string[pyarrow]"
