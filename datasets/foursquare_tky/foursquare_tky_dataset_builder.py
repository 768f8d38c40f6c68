"""The `foursquare_tky` data set."""

from dlan_tf.datasets.common.foursquare import FoursquareBuilder


class Builder(FoursquareBuilder):
    """Foursquare check-ins in Tokyo, from April 2012 to February 2013."""

    STEM = "dataset_TSMC2014_TKY"
    COUNTS = (573_703, 2_293, 61_858)
