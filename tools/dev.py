"""Run the demo, the tests, the linters or other vendors' compilers, with whatever they need.

Only Python is needed, and no root: packages go into .venv, and the shader compiler and any
Vulkan driver into the user's cache. This file and those that it imports therefore use only the
standard library when they load.
"""

from __future__ import annotations

import argparse
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # Makes `tools` importable.

from tools import drivers, virtual_environment
from tools.checkout import ROOT, toolchain

DEMO_EXAMPLES = ["examples/image_pipeline.py", "examples/semantic_search.py"]

PLATFORMS = ["linux", "darwin", "win32"]
LINTERS = [
    ["-m", "ruff", "check"],
    ["-m", "ruff", "format", "--check"],
    # One cache for each, or every run would start from nothing.
    *(["-m", "mypy", f"--platform={x}", f"--cache-dir=.mypy_cache/{x}"] for x in PLATFORMS),
    ["-c", "from importlinter.cli import lint_imports_command as main; main()", "--no-logo"],
]

SAY_DEVICE = "import vkengine; print('Running on', vkengine.default_device().name)"


def python(*arguments: str | Path) -> None:
    """Run this interpreter in the checkout, and stop if it fails."""
    subprocess.run([sys.executable, *arguments], cwd=ROOT, check=True)


def demo() -> None:
    python("tools/build_shaders.py")
    drivers.ensure_any_driver()
    python("-c", SAY_DEVICE)
    for example in DEMO_EXAMPLES:
        print(f"\n$ python {example}", flush=True)
        python(example)


def test(driver: str, gpu_assisted: bool, pytest_arguments: list[str]) -> None:
    python("tools/build_shaders.py")
    os.environ.update(drivers.test_variables(driver))
    if gpu_assisted:
        os.environ["VKENGINE_VALIDATE"] = "gpu"
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # Each core has a worker already.
    python("-c", SAY_DEVICE)
    python("-m", "pytest", "--numprocesses=auto", "--dist=worksteal", *pytest_arguments)


def vendors(arguments: list[str]) -> None:
    python("tools/build_shaders.py")
    python("-m", "tools.vendors", *arguments)


def lint() -> None:
    """Run every linter even if one fails, so that one pass shows all there is to mend."""
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        commands = [[sys.executable, *linter] for linter in LINTERS]
        results = list(threads.map(partial(subprocess.run, cwd=ROOT), commands))
    for result in results:
        result.check_returncode()


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    """This tool's options, and the rest, which are for the program that it runs."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--no-venv", action="store_true", help="use the running Python, which has the packages"
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="run two examples").set_defaults(extras=["examples"])
    commands.add_parser(
        "lint", help="run ruff, mypy for three systems, and import-linter"
    ).set_defaults(extras=["dev"])
    commands.add_parser(
        "vendors", help="compile for AMD, Intel and Apple GPUs, without them", add_help=False
    ).set_defaults(extras=["dev"])
    tests = commands.add_parser(
        "test", help="run the tests", epilog="Other arguments go to pytest.", allow_abbrev=False
    )
    tests.add_argument(
        "--driver",
        choices=drivers.NAMES,
        default="auto",
        help="a software driver to test on; by default, whichever device vkengine chooses",
    )
    tests.add_argument(
        "--gpu-assisted",
        action="store_true",
        help="have the validation layer check each shader's accesses, which is slow",
    )
    tests.add_argument(
        "--exporters",
        dest="extras",
        action="append_const",
        const="export",
        help="install PyTorch (up to several GB) for the tests that export models from it",
    )
    tests.add_argument(
        "--apps",
        dest="extras",
        action="append_const",
        const="apps",
        help="install the onnxruntime applications that some of the --large tests run",
    )
    tests.set_defaults(extras=["dev"])
    options, rest = parser.parse_known_args()
    if rest and options.command not in ("test", "vendors"):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return options, rest


def main() -> None:
    options, rest = parse_arguments()
    if not options.no_venv:
        interpreter = virtual_environment.prepare(options.extras)
        # Its packages come without bytecode, so each process would compile them all again.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        subprocess.run([interpreter, __file__, "--no-venv", *sys.argv[1:]], check=True)
    elif options.command == "demo":
        demo()
    elif options.command == "test":
        test(options.driver, options.gpu_assisted, rest)
    elif options.command == "vendors":
        vendors(rest)
    else:
        lint()


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    toolchain.logger.setLevel(logging.INFO)
    try:
        main()
    except subprocess.CalledProcessError as failure:  # The program has said what went wrong.
        sys.exit(failure.returncode)
    except toolchain.ToolchainError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
