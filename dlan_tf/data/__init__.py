"""From files and tables to check-ins, a catalog, a split and windows. No model code."""
