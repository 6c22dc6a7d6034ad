"""Installing from conda-forge into the cache, with the real channel."""

import asyncio
import os
import subprocess
import sys

import pytest

from vkengine import toolchain

pytestmark = pytest.mark.usefixtures("empty_cache")


def says_its_version(glslang):
    return b"Glslang Version" in subprocess.check_output([glslang, "--version"])


@pytest.mark.skipif(os.name == "nt", reason="the stand-in compiler is a shell script")
@pytest.mark.parametrize(("exit_status", "is_used"), [(0, True), (2, False)])
def test_glslang_on_path_is_used_only_if_it_compiles_cooperative_matrices(
    tmp_path, monkeypatch, exit_status, is_used
):
    on_path = tmp_path / "glslangValidator"
    on_path.write_text(f"#!/bin/sh\nexit {exit_status}\n")
    on_path.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    expected = on_path if is_used else toolchain.GLSLANG.prefix / "bin/glslangValidator"
    assert toolchain.find_glslang() == expected
    assert toolchain.GLSLANG.is_installed != is_used


def test_an_interrupted_install_starts_again():
    debris = toolchain.GLSLANG.prefix / "bin/half-written"
    debris.parent.mkdir(parents=True)
    debris.touch()
    assert not toolchain.GLSLANG.is_installed
    assert says_its_version(toolchain.GLSLANG.install() / "bin/glslangValidator")
    assert not debris.exists()


def test_of_simultaneous_processes_only_one_installs_and_it_says_so():
    script = "from vkengine import toolchain; toolchain.GLSLANG.install()"
    command = [sys.executable, "-c", script]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    logs = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0], logs
    assert logs.count("Installing glslang") == logs.count("100 MB") == 1


def test_installing_works_inside_an_event_loop():
    async def notebook_cell():
        return toolchain.GLSLANG.install()

    assert says_its_version(asyncio.run(notebook_cell()) / "bin/glslangValidator")


def test_no_thread_of_the_installer_is_left_to_abort_the_exit():
    toolchain.GLSLANG.install()
    assert "rattler" not in sys.modules


def test_a_failed_install_names_the_packages_and_is_not_taken_for_done():
    impossible = toolchain.CondaPackages("impossible", ("glslang <0",))
    with pytest.raises(toolchain.ToolchainError, match=r"(?s)install glslang <0.*No candidates"):
        impossible.install()
    assert not impossible.is_installed
