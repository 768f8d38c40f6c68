"""The peer: fits RecTools' SASRec to a CSV file of check-ins, and prints the CPU seconds of the fit alone.

It needs `rectools[torch]==0.19.0`, in an environment of its own.
"""

import sys
import time

import pandas as pd
import torch
from rectools.dataset import Dataset
from rectools.models import SASRecModel

LENGTH = 100
# Validation MRR on NYC levels off at 15 epochs.
SETTINGS = {
    "n_factors": 64,
    "n_blocks": 2,
    "n_heads": 2,
    "dropout_rate": 0.3,
    "batch_size": 32,
    "lr": 3e-3,
    "epochs": 15,
}


def interactions(path: str) -> pd.DataFrame:
    """SASRec reads only a user's latest `LENGTH` rows, so a longer trail becomes several users."""
    log = pd.read_csv(path)
    pieces = log.groupby(["user_id", log.groupby("user_id").cumcount(ascending=False) // LENGTH]).ngroup()
    times = pd.to_datetime(log["timestamp"]).dt.tz_convert(None)
    return pd.DataFrame({"user_id": pieces, "item_id": log["poi_id"], "datetime": times, "weight": 1.0})


if __name__ == "__main__":
    torch.set_num_threads(1)  # which costs it the least CPU time
    dataset = Dataset.construct(interactions(sys.argv[1]))
    start = time.process_time()
    SASRecModel(session_max_len=LENGTH, **SETTINGS).fit(dataset)
    print(time.process_time() - start)
