"""Pairs each picture with the file for its result, so that no result replaces an original."""

import hashlib
from pathlib import Path

from vkengine.cli.files import check_not_overwritten
from vkengine.cli.output import print_note
from vkengine.cli.pictures import SUFFIXES, format_of
from vkengine.core.errors import InputError

# Inside the source folder, an earlier run's result looks like any original. So the output folder
# gets a file with the digests of the results that were put there.
_LEDGER = ".vkengine-results"


class Batch:
    """`jobs` holds each picture's path and that of its result. All are checked before any work."""

    def __init__(self, source: Path, output: Path) -> None:
        self._source, self._output = source, output
        self.jobs = self._of_folder() if source.is_dir() else [self._of_file()]

    def mark_written(self, target: Path) -> None:
        """Lets a later run replace this result."""
        if self._is_among_sources(target):
            with (self._output / _LEDGER).open("a") as ledger:
                print(_digest(target), file=ledger)

    def _of_file(self) -> tuple[Path, Path]:
        target = self._output
        if target.is_dir() or not target.suffix:
            target /= self._source.name
        check_not_overwritten([self._source], [target])
        format_of(target)
        return self._source, target

    def _of_folder(self) -> list[tuple[Path, Path]]:
        source, output = self._source, self._output
        check_not_overwritten([source], [output])
        paths = pictures_in(source)
        if self._is_among_sources(output):
            found, folder = len(paths), output.resolve()
            paths = [path for path in paths if not path.parent.resolve().is_relative_to(folder)]
            if found > len(paths):
                print_note(f"The pictures already in {output} are not taken as sources.")
        if not paths:
            raise InputError(f"{source} holds no pictures ({', '.join(SUFFIXES)}).")
        targets = [output / path.relative_to(source) for path in paths]
        check_not_overwritten(paths, targets)
        self._check_only_results_are_replaced(targets)
        return list(zip(paths, targets, strict=True))

    def _check_only_results_are_replaced(self, targets: list[Path]) -> None:
        ledger = self._output / _LEDGER
        results = set(ledger.read_text(errors="replace").split()) if ledger.exists() else set()
        for target in targets:
            if (
                target.exists()
                and self._is_among_sources(target)
                and _digest(target) not in results
            ):
                raise InputError(
                    f"that would overwrite {target}, which lies in {self._source} and is not an "
                    "earlier run's result; choose another --output."
                )

    def _is_among_sources(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self._source.resolve())


def pictures_in(folder: Path) -> list[Path]:
    """A note names what else is there, since it may be a picture in another format."""
    pictures: list[Path] = []
    others: list[Path] = []
    for path in sorted(folder.rglob("*")):
        if path.name.startswith(".") or (path.is_dir() and not path.is_symlink()):
            continue
        is_picture = path.suffix.lower() in SUFFIXES and path.is_file()
        (pictures if is_picture else others).append(path)
    if others:
        more = f" and {len(others) - 1} more" if others[1:] else ""
        print_note(f"Skipped {others[0]}{more}: only {', '.join(SUFFIXES)} files are read.")
    return pictures


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
