"""From clean check-ins to a split, a catalog and the windows that a model reads."""
