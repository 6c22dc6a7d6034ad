"""What one set of sizes takes over from earlier ones must be what it would have planned itself."""

import dataclasses
from unittest import mock

import numpy as np
import pytest

import vkengine as vke
from onnx_text import parse
from runtime_support import KIB, calls_to, open_device
from support import assert_same, random_array, relative_error, softmax
from vkengine.array.compiled import Compiled
from vkengine.core.shortcuts import Shortcuts
from vkengine.executor import lowering, template
from vkengine.executor.replays import Replays
from vkengine.kernels.matmul.probe import MatrixUnits
from vkengine.runtime.commands.stream import Stream

# They cross alignment classes, outgrow their room, shrink again and become empty.
LENGTHS = [8, 12, 16, 7, 9, 33, 34, 1, 2, 0, 5, 64, 3, 35]


def attention(cache, new, weights):
    keys = vke.concat([cache, new @ weights])
    return vke.nn.softmax(new @ keys.T, -1) @ keys, keys


def test_a_cache_that_grows_and_shrinks(rng):
    compiled, weights = vke.compile(attention), random_array(rng, (8, 8))
    for length in LENGTHS:
        cache, new = random_array(rng, (length, 8)), random_array(rng, (2, 8))
        keys = np.concatenate([cache, new.astype(float) @ weights])
        for _ in range(2):  # The second run is the first from stored command lists.
            attended, grown = compiled(cache, new, weights)
            assert relative_error(grown, keys) < 1e-6
            assert relative_error(attended, softmax(new @ keys.T) @ keys) < 1e-4


def test_numbers_and_tables_that_follow_from_sizes(rng):
    def function(x):
        size = x.shape[0]
        return x * size, vke.asarray([size, 7]) + 1, (x * x + 1) * ((size - 10) * 0.0)

    compiled = vke.compile(function)
    for length in [*LENGTHS, *LENGTHS]:
        x = rng.integers(-9, 9, length).astype(np.float32)
        scaled, table, zeros = compiled(x)
        assert_same(scaled, x * length)
        assert table.tolist() == [length + 1, 8]
        assert_same(np.signbit(zeros.numpy()), np.full(length, length < 10))


def test_sizes_that_come_to_need_windows(rng, small_bindings):
    compiled = vke.compile(lambda x: vke.concat([x + 1, x]))
    for count in (20, 24, 28, 40, 63, 64, 65, 70, 150, 30):
        x = random_array(rng, (count * KIB,))
        assert_same(compiled(vke.asarray(x, device=small_bindings)), np.concatenate([x + 1, x]))


def test_a_bad_index_is_reported_with_the_present_size():
    session = vke.Session(parse("(float[n] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"))
    for length in (4, 8, 12, 6):
        table = np.arange(length, dtype=np.float32)
        assert_same(session.run(None, {"x": table, "i": np.array([-1])})[0], table[-1:])
        with pytest.raises(vke.InputError, match=f"index 12 .* of size {length}"):
            session.run(None, {"x": table, "i": np.array([12])})


def test_a_new_size_neither_lowers_nor_packs_nor_stores_until_it_comes_again():
    compiled = Compiled(lambda x: vke.concat([x, x + x.shape[0]]) * 2, device=open_device())

    def check(rows):
        x = np.arange(rows * 64, dtype=np.float32).reshape(rows, 64)
        expected = np.concatenate([x, x + rows]) * 2
        assert_same(compiled(x), expected)

    check(20)
    check(21)
    with (
        mock.patch.object(lowering.Planner, "lower", side_effect=AssertionError),
        mock.patch.object(template, "pack", side_effect=AssertionError),
        mock.patch.object(Stream, "store", side_effect=AssertionError),
    ):
        for rows in (22, 30, 5):
            check(rows)
    check(22)
    with calls_to("vkCmdDispatch") as recorded:
        check(22)
    assert not recorded


def test_room_to_spare_is_given_up_when_memory_is_short():
    compiled = Compiled(vke.max, device=open_device(memory_limit="1M"))
    for count in (180 * KIB, 200 * KIB):
        assert_same(compiled(np.arange(count, dtype=np.float32)), np.float32(count - 1))


class PlannedError(Exception):
    pass


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_shortcuts_give_the_bytes_of_plain_lowering_with_a_gpus_tiles(rng, monkeypatch, precision):
    """Software drivers take too long to compile these tiles, so nothing is run."""
    device = open_device()
    device.info = dataclasses.replace(device.info, kind="discrete")
    real_call, tile_rows = Shortcuts.call, set()

    def comparable(recipe):
        variants = [(e.variant.module, e.variant.dispatch.constants) for e in recipe.encodings]
        tile_rows.update(constants.get("TILE_ROWS") for _, constants in variants)
        return recipe._replace(encodings=[e[1:] for e in recipe.encodings]), variants

    def checked_call(shortcuts, function, arguments):
        recipe = real_call(shortcuts, function, arguments)
        assert comparable(recipe) == comparable(function(arguments))
        return recipe

    def network(image, filters, weights):
        x = vke.nn.conv2d(image, filters, padding=1)[0].transpose(1, 2, 0) @ weights
        x = vke.nn.layer_norm(x, 64)[None]
        return vke.nn.scaled_dot_product_attention(x, x, x).mean(-2)

    monkeypatch.setattr(MatrixUnits, "trusted", True)
    monkeypatch.setattr(Shortcuts, "call", checked_call)
    monkeypatch.setattr(Replays, "_template", mock.Mock(side_effect=PlannedError))
    compiled = Compiled(network, precision, device)
    filters, weights = np.zeros((32, 3, 3, 3), np.float32), np.zeros((32, 64), np.float32)
    for width in [*range(2, 20), *rng.integers(20, 900, 30)]:
        with pytest.raises(PlannedError):
            compiled(np.zeros((1, 3, 4, width), np.float32), filters, weights)
    assert len(tile_rows - {None}) > 1
