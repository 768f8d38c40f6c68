"""`dlan compare` and `dlan study`: several models on one split."""
