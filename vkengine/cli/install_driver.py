"""`vkengine install-driver`."""

from vkengine import toolchain


def install_driver() -> None:
    """Install a software Vulkan driver, for machines without a GPU driver.

    Puts Mesa's lavapipe and a Vulkan loader from conda-forge in your cache, without root.
    """
    driver = toolchain.install_software_driver()
    print(f"The software driver is installed: {driver.manifest}")
    print("vkengine uses it when the system has no driver. It runs on the CPU, so it is slow.")
