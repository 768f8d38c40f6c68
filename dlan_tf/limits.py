"""The stated limits on ids, requests and times."""

MAX_ID_LENGTH = 256
MAX_HISTORY = 4096
MAX_EXCLUDED = 4096
MAX_CATEGORIES = 1000
MAX_K = 1000
MAX_BATCH = 1024
# Clocks differ. A query time up to so long before the last check-in counts as that moment.
CLOCK_SKEW_SECONDS = 300
# The year 2286. Any date since April 1970 is past this when it is counted in milliseconds.
MAX_UNIX_SECONDS = 10**10
