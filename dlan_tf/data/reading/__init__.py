"""From files, tables and TFDS data sets to one clean table of check-ins."""
