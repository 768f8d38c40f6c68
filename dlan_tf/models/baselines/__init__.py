"""The models that DLAN is compared with, one to a file."""
