"""The base that every model shares, DLAN, and the baselines."""

MODEL_FILE = "model.keras"
