"""Plots as plain functions that return a Matplotlib figure. `dlan_tf.plots` is their public home."""
