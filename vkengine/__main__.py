"""`python -m vkengine`, for when the `vkengine` script is not on PATH."""

from vkengine.cli import main

main()
