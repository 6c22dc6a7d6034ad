"""Module paths that pickles of format 1 name. Nothing else may use them."""
