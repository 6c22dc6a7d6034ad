"""Compile every shader variant that shaders/manifest.toml lists into vkengine/spirv/.

The manifest maps a shader's path, without `.comp`, to its variants. A variant is a list of device
features, each of which becomes a macro and a part of the output's name:

    "elementwise/select" = [["narrow"], []]    # select.narrow.spv (-DNARROW=1) and select.spv

"folder/*" stands for every shader of that folder that has no line of its own.

A variant is compiled again when the content of its source or includes changes. Timestamps would
miss an edit made during a build, and would rebuild everything after a change of branch.
"""

import argparse
import hashlib
import json
import os
import re
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # Makes `tools` importable.

from tools.checkout import ROOT, toolchain

INCLUDE = re.compile(rb'^\s*#\s*include\s*["<](.+?)[">]', re.MULTILINE)
FEATURE = re.compile(r"[a-z][a-z0-9_]*")


class ManifestError(Exception):
    """The manifest cannot be understood, so nothing can be built."""


@dataclass(frozen=True)
class Variant:
    """One shader with one set of features: one SPIR-V file."""

    source: Path
    features: tuple[str, ...]
    include_dirs: tuple[Path, ...]

    @property
    def file_name(self) -> str:
        return ".".join([self.source.stem, *self.features, "spv"])

    def fingerprint(self) -> str:
        """A digest of what decides the output, besides the features, which are in its name."""
        digest = hashlib.sha256(repr(toolchain.GLSLANG_FLAGS).encode())
        for text in self._read_sources():
            digest.update(hashlib.sha256(text).digest())
        return digest.hexdigest()

    def compile(self, folder: Path) -> None:
        toolchain.compile_glsl(
            self.source,
            folder / self.file_name,
            defines=[f"{feature.upper()}=1" for feature in self.features],
            include_dirs=self.include_dirs,
        )

    def _read_sources(self) -> list[bytes]:
        """The shader and every file that it might include. `#if` is ignored: more is safe."""
        texts: dict[Path, bytes] = {}
        pending = [self.source]
        while pending:
            path = pending.pop().resolve()
            if path not in texts and path.is_file():
                texts[path] = path.read_bytes()
                folders = (path.parent, self.source.parent, *self.include_dirs)
                for name in INCLUDE.findall(texts[path]):
                    pending += [folder / os.fsdecode(name) for folder in folders]
        return list(texts.values())


def read_manifest(shaders: Path) -> list[Variant]:
    manifest = shaders / "manifest.toml"
    try:
        table = tomllib.loads(manifest.read_text(encoding="utf-8"))
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise ManifestError(f"{manifest}: {error}") from error

    variants: list[Variant] = []
    names_by_stem: dict[str, str] = {}
    for name, feature_lists in _expand_wildcards(table, shaders).items():
        if not _is_variant_list(feature_lists):
            raise ManifestError(
                f"{manifest}: '{name}' is {feature_lists!r}; expected one list of lower-case "
                'features per variant, such as [["narrow"], []].'
            )
        source = shaders / f"{name}.comp"
        if (other := names_by_stem.setdefault(source.stem, name)) != name:
            raise ManifestError(
                f"{manifest}: '{other}' and '{name}' would both build {source.stem}.spv; "
                "rename one of them."
            )
        variants += [
            Variant(source, tuple(features), (shaders / "common",)) for features in feature_lists
        ]
    return variants


def _expand_wildcards(table: dict[str, Any], shaders: Path) -> dict[str, Any]:
    matched = {
        path.relative_to(shaders).with_suffix("").as_posix(): variants
        for pattern, variants in table.items()
        if "*" in pattern
        for path in sorted(shaders.glob(f"{pattern}.comp"))
    }
    return matched | {name: variants for name, variants in table.items() if "*" not in name}


def _is_variant_list(value: object) -> bool:
    def is_variant(features: object) -> bool:
        return isinstance(features, list) and all(
            isinstance(feature, str) and FEATURE.fullmatch(feature) for feature in features
        )

    return isinstance(value, list) and bool(value) and all(map(is_variant, value))


def build(variants: list[Variant], output: Path) -> bool:
    """Bring `output` up to date, print what went wrong, and say whether all went well."""
    record = output / ".fingerprints.json"
    wanted = {variant.file_name: variant.fingerprint() for variant in variants}

    # Outdated files go first. Then an interrupted or failed build leaves a file missing, which
    # the next build sees, and never an old one that tests would run as if it were new.
    built = _read_record(record)
    for path in output.glob("*.spv"):
        if path.name not in wanted or built.get(path.name) != wanted[path.name]:
            path.unlink()
    record.write_text(json.dumps(wanted, indent=1))

    missing = [variant for variant in variants if not (output / variant.file_name).exists()]
    failures = _compile_all(missing, output) if missing else {}
    for errors, file_names in failures.items():
        print(f"Could not build {', '.join(file_names)}:\n{errors}\n", file=sys.stderr)
    failed = sum(map(len, failures.values()))
    print(
        f"Shaders: {len(missing) - failed} compiled, {len(variants) - len(missing)} up to date, "
        f"{failed} failed."
    )
    return not failures


def _read_record(record: Path) -> dict[str, str]:
    try:
        return dict(json.loads(record.read_text()))
    except (FileNotFoundError, json.JSONDecodeError):
        return {}


def _compile_all(variants: list[Variant], output: Path) -> dict[str, list[str]]:
    """Group the files that fail by their errors, since one bad include breaks many alike."""
    toolchain.find_glslang()  # Without a compiler, fail once and not once per variant.
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        jobs = {variant: threads.submit(variant.compile, output) for variant in variants}
    failures: dict[str, list[str]] = {}
    for variant, job in jobs.items():
        try:
            job.result()
        except toolchain.ToolchainError as error:
            failures.setdefault(str(error), []).append(variant.file_name)
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--shaders", type=Path, default=ROOT / "shaders", metavar="FOLDER")
    parser.add_argument("--output", type=Path, default=ROOT / "vkengine/spirv", metavar="FOLDER")
    options = parser.parse_args()

    options.output.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(options.output / ".lock"):
            return 0 if build(read_manifest(options.shaders), options.output) else 1
    except (ManifestError, toolchain.ToolchainError) as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
