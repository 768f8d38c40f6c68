"""`dlan train`: a new run, or one fine-tuned from an earlier run."""
