"""Module paths that the pickles of commit 6b7894e name. Nothing else may use them."""
