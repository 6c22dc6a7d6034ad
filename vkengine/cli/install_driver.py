"""`vkengine install-driver`."""

import sys

from vkengine import toolchain
from vkengine.runtime.device.loader import MACOS_ADVICE


def install_driver() -> None:
    """Install a software Vulkan driver, for machines without a GPU driver.

    Puts Mesa's lavapipe and a Vulkan loader from conda-forge in your cache, without root.
    """
    driver = toolchain.install_software_driver()
    print(f"The software driver is installed: {driver.manifest}")
    print("vkengine uses it when the system has no driver. It runs on the CPU, so it is slow.")
    if sys.platform == "darwin":
        print(f"This Mac's GPU needs MoltenVK instead. {MACOS_ADVICE}")
