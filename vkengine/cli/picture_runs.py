"""`vkengine run` on a folder of pictures, or with pictures as its results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vkengine as vke
from vkengine.cli.batches import Batch
from vkengine.cli.feeds import Feeds, only_input, read_feeds, split_option
from vkengine.cli.files import ARRAY_SUFFIXES, check_not_overwritten
from vkengine.cli.output import print_error, print_note, working
from vkengine.cli.pictures import Picture, read_picture, write_picture
from vkengine.cli.preprocessing import ChannelOrder, Preprocessing
from vkengine.cli.shapes import ShapeSlot, axis_sizes, parse_shapes, shape_text, slot_of
from vkengine.ops.image.tiling import Tiling


@dataclass(frozen=True)
class PictureModel:
    """A model, the input that takes one picture after another, and the feeds of the rest."""

    session: "vke.Session"
    source: Path  # a picture or a folder
    slot: ShapeSlot
    others: Feeds
    preprocessing: Preprocessing

    @classmethod
    def of(
        cls,
        session: "vke.Session",
        inputs: Sequence[str],
        shape_options: Sequence[str] | None,
        preprocessing: Preprocessing,
    ) -> "PictureModel":
        """The folder among the `--input` options is the source, or else the first picture."""
        infos = {x.name: x for x in session.inputs}
        given = {option: split_option(option, list(infos)) for option in inputs}
        folders = [x for x in inputs if given[x][1].is_dir()]
        pictures = [x for x in inputs if given[x][1].suffix.lower() not in ARRAY_SUFFIXES]
        if len(folders) > 1 or not folders + pictures:
            raise vke.InputError("--input must name a picture, or one folder of them.")
        name, source = given[chosen := (folders + pictures)[0]]
        shapes = parse_shapes(shape_options or (), session.inputs)
        info = infos[name or only_input(source, list(infos))]
        slot = slot_of(info, shapes, axis_sizes(session.inputs, shapes))
        rest = [x for x in inputs if x != chosen]
        others = read_feeds(session, rest, shape_options, preprocessing)
        if slot.name in others:
            raise vke.InputError(f"input {slot.name!r} is given twice.")
        return cls(session, source, slot, others, preprocessing)

    def feeds(self, path: Path, picture: Picture | None = None) -> Feeds:
        values = self.preprocessing.feed(path, self.slot, self.session.device, picture)
        return {**self.others, self.slot.name: values}

    def write_all(self, output: Path, read: Sequence[Path], tile: int | None, overlap: int) -> int:
        """Returns how many pictures failed. One that does so does not stop the rest."""
        batch, failures = Batch(self.source, output), 0
        check_not_overwritten(read, [target for _, target in batch.jobs])
        total = len(batch.jobs)
        with working("Running") as report:
            for done, (path, target) in enumerate(batch.jobs):

                def report_tiles(tiles: int, of: int, done: int = done) -> None:
                    report(done * of + tiles, total * of)

                report_tiles(0, 1)
                try:
                    write_picture(target, self._transformed(path, tile, overlap, report_tiles))
                    batch.mark_written(target)
                except (vke.InputError, vke.OutOfMemoryError, OSError) as error:
                    print_error(error)
                    failures += 1
        print_note(f"Wrote {total - failures} of {total} pictures to {output}.")
        return failures

    def _transformed(
        self, path: Path, tile: int | None, overlap: int, report: Callable[[int, int], None]
    ) -> Picture:
        picture = read_picture(path)
        feed = self.feeds(path, picture)[self.slot.name]
        image = self._as_nchw(vke.asarray(feed, device=self.session.device))

        def run(x: vke.Array) -> vke.Array:
            x = x.transpose(0, 2, 3, 1) if self._is_channels_last else x
            x = x[0, ..., 0] if feed.ndim == 2 else x if feed.ndim == 4 else x[0]
            first = [self.session.outputs[0].name]
            (y,) = self.session.run(first, {**self.others, self.slot.name: x}, on_device=True)
            return self.preprocessing.to_pixels(self._checked(y, feed.ndim), image.shape[1])

        pixels = None
        if tile is None:
            try:
                pixels = run(image).numpy()
            except vke.OutOfMemoryError:
                print_note(f"{path.name} does not fit the device whole, so it runs in tiles.")
        if pixels is None:
            pixels = Tiling(run, image, overlap, report=report, allocate=_on_host).run(tile)
        # A profile describes either grey or colours.
        is_alike = (pixels.shape[1] < 3) == (picture.pixels.shape[2] < 3)
        return Picture(pixels[0].transpose(1, 2, 0), picture.colour_profile if is_alike else None)

    @property
    def _is_channels_last(self) -> bool:
        return self.preprocessing.arrangement(self.slot)[0] is ChannelOrder.NHWC

    def _as_nchw(self, x: vke.Array) -> vke.Array:
        if x.ndim == 2:
            return x[None, None]
        x = x if x.ndim == 4 else x[None]
        return x.transpose(0, 3, 1, 2) if self._is_channels_last else x

    def _checked(self, y: Any, input_rank: int) -> vke.Array:
        """The output as NCHW. If the input has four axes, three mean a batch in grey."""
        shape = y.shape if isinstance(y, vke.Array) else None
        if shape is not None and (y.ndim in (3, 4) or y.ndim == input_rank):
            is_grey = y.ndim == 3 and input_rank == 4
            result: vke.Array = y[:, None] if is_grey else self._as_nchw(y)
            if result.shape[0] == 1 and result.shape[1] in (1, 3, 4) and result.size:
                return result
        raise vke.InputError(
            f"output {self.session.outputs[0].name!r} has shape {shape_text(shape)}, which is not "
            "that of one picture with 1, 3 or 4 channels; save it as .npz."
        )


def _on_host(shape: tuple[int, ...], like: vke.Array) -> NDArray[Any]:
    return np.empty(shape, like.dtype)
