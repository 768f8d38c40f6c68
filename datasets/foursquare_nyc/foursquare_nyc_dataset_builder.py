"""The `foursquare_nyc` data set."""

from dlan_tf.datasets.common.foursquare import FoursquareBuilder


class Builder(FoursquareBuilder):
    """Foursquare check-ins in New York, from April 2012 to February 2013."""

    STEM = "dataset_TSMC2014_NYC"
    COUNTS = (227_428, 1_083, 38_333)
