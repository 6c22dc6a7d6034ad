"""Matrix products and convolutions, and the choice of their tiles."""
