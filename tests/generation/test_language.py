"""Tiny random models write the tokens that NumPy computes without any cache."""

import gc
from collections import Counter
from unittest import mock

import numpy as np
import pytest

import tiny_decoders as tiny
import vkengine as vke
from support import counting, softmax
from vkengine.generation import decoder, loop
from vkengine.generation.networks import Network
from vkengine.generation.sampling import choose_rule

WEIGHTS = tiny.random_weights()
PROMPT = [5, 200, 17, 17, 93, 41, 8]


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    return vke.LanguageModel(tiny.save(tmp_path_factory.mktemp("lm"), WEIGHTS), "fp32")


@pytest.fixture
def fed(monkeypatch):
    """How many tokens each step has taken."""
    counts, step = [], decoder.Decoder.step

    def counted(self, tokens, *rest):
        counts.append(tokens.shape[1])
        return step(self, tokens, *rest)

    monkeypatch.setattr(decoder.Decoder, "step", counted)
    return counts


@pytest.mark.parametrize("layout", tiny.LAYOUTS)
def test_each_layout_over_two_turns(tmp_path, layout):
    lm = vke.LanguageModel(tiny.save(tmp_path, WEIGHTS, layout), "fp32")
    has_encoder = layout.startswith("encoder")
    first = list(lm.stream_ids(PROMPT, 5))
    assert first == tiny.greedy(WEIGHTS, PROMPT, 5, has_encoder)
    longer = [*PROMPT, *first[:2], 77, 3, 150]
    assert list(lm.stream_ids(longer, 4)) == tiny.greedy(WEIGHTS, longer, 4, has_encoder)


def test_half_precision_is_the_default(tmp_path):
    lm, ids = vke.LanguageModel(tiny.save(tmp_path, WEIGHTS)), list(PROMPT)
    assert lm.precision == "fp16"
    for token in lm.stream_ids(PROMPT, 6):
        scores = tiny.scores(WEIGHTS, ids)
        assert scores[token] > scores.max() - 0.1
        ids.append(token)
    assert len(ids) == len(PROMPT) + 6


@pytest.mark.parametrize("position", [3, 9, 10])
def test_a_step_that_overflows_half_precision_is_redone(tmp_path, position, fed):
    """Late enough that the step is not the first of its kind, which would wait for its result."""
    weights = WEIGHTS | {"places": WEIGHTS["places"].copy()}
    weights["places"][position] *= 1e5
    lm = vke.LanguageModel(tiny.save(tmp_path, weights))
    list(lm.stream_ids([1, 2], 2))
    fed.clear()
    assert list(lm.stream_ids(PROMPT, 5)) == tiny.greedy(weights, PROMPT, 5)
    assert len(fed) > 5
    lm.device.synchronize()


def test_a_long_prompt_goes_in_pieces(lm, fed, monkeypatch):
    monkeypatch.setattr(decoder, "_PIECE", 8)
    prompt = list(range(100, 119))
    assert list(lm.stream_ids(prompt, 3)) == tiny.greedy(WEIGHTS, prompt, 3)
    assert fed == [8, 8, 3, 1, 1]


def test_a_later_turn_feeds_only_what_is_new(lm, fed):
    reply = list(lm.stream_ids([1, *PROMPT], 3))
    for prompt, new in [([1, *PROMPT, *reply, 9, 9], 3), ([1, *PROMPT[:4], 6, 6], 2), ([1, 5], 1)]:
        fed.clear()
        assert list(lm.stream_ids(prompt, 2)) == tiny.greedy(WEIGHTS, prompt, 2)
        assert fed == [new, 1]


def test_the_next_step_is_queued_before_a_token_is_read(lm, fed):
    tokens = lm.stream_ids([2, *PROMPT], 9)
    next(tokens)
    assert fed == [8, 1]


def test_new_lengths_and_settings_need_no_new_trace(lm):
    list(lm.stream_ids([3, *PROMPT], 4, temperature=1))
    with counting() as made:
        list(lm.stream_ids([4, 4, *PROMPT], 20, temperature=0.5, top_k=7, top_p=0.9, seed=3))
    assert made.traces == 0


def test_interleaved_streams_do_not_disturb_each_other(lm):
    list(lm.stream_ids(PROMPT, 2))
    prompts = [*PROMPT, 11], [*PROMPT, 12]
    pairs = zip(*(lm.stream_ids(prompt, 4) for prompt in prompts), strict=True)
    assert [list(x) for x in zip(*pairs, strict=True)] == [
        tiny.greedy(WEIGHTS, prompt, 4) for prompt in prompts
    ]


def interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("how", ["close", "interrupt"])
def test_leaving_early_frees_the_cache(lm, how):
    def caches():
        return sum(type(x) is decoder.Cache for x in gc.get_objects())

    list(lm.stream_ids(PROMPT, 1))
    gc.collect()
    others = caches() - 1
    tokens = lm.stream_ids([6, *PROMPT], 9)
    next(tokens)
    assert caches() > others
    if how == "close":
        tokens.close()
    else:
        with (
            mock.patch.object(loop, "read_later", interrupt),
            pytest.raises(KeyboardInterrupt) as kept_like_a_shells_last_traceback,
        ):
            next(tokens)
        assert kept_like_a_shells_last_traceback.tb
    assert caches() == others
    assert list(lm.stream_ids([6, *PROMPT], 2)) == tiny.greedy(WEIGHTS, [6, *PROMPT], 2)


def test_dropping_a_model_frees_its_memory_at_once(tmp_path, device):
    folder = tiny.save(tmp_path, WEIGHTS, "encoder, merged")

    def memory_after_use():
        list(vke.LanguageModel(folder, "fp32").stream_ids(PROMPT, 3))
        device.synchronize()
        return device.stats().bytes_in_use

    gc.collect()
    gc.disable()
    try:
        assert memory_after_use() >= memory_after_use()
    finally:
        gc.enable()


def test_any_stop_token_ends_the_text_and_is_left_out(tmp_path):
    expected = tiny.greedy(WEIGHTS, PROMPT, 4)
    folder = tiny.save(tmp_path, WEIGHTS, eos_token_id=expected[0])
    tiny.write_json(folder / "generation_config.json", eos_token_id=[tiny.END, expected[3]])
    tokens = list(vke.LanguageModel(folder, "fp32").stream_ids(PROMPT))
    assert tokens == expected[: expected.index(expected[3])] != []


def test_forced_and_suppressed_tokens(tmp_path):
    scores = tiny.scores(WEIGHTS, [tiny.BEGIN, 9], PROMPT)
    second, best = scores.argsort()[-2:].tolist()
    tiny.save(tmp_path, WEIGHTS, "encoder, merged", forced_bos_token_id=9, suppress_tokens=[best])
    assert list(vke.LanguageModel(tmp_path, "fp32").stream_ids(PROMPT, 2)) == [9, second]


def test_the_context_ends_the_text_and_limits_the_prompt(lm):
    prompt = list(range(tiny.CONTEXT - 2))
    assert list(lm.stream_ids(prompt)) == tiny.greedy(WEIGHTS, prompt, 3)
    assert list(lm.stream_ids(prompt, 0)) == []
    with pytest.raises(vke.InputError, match=r"has 49 tokens.*holds 48"):
        lm.stream_ids([1] * 49)


def test_scores_that_are_not_numbers_are_an_error(tmp_path):
    weights = WEIGHTS | {"bias": np.where(np.arange(tiny.VOCABULARY) == 7, np.nan, WEIGHTS["bias"])}
    with pytest.raises(vke.ModelError, match="NaN"):
        list(vke.LanguageModel(tiny.save(tmp_path, weights), "fp32").stream_ids(PROMPT))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": []}, "empty"),
        ({"ids": "text"}, "integers"),
        ({"ids": [[1, 2], [3]]}, "flat"),
        ({"ids": [1, 259]}, "token 259 is outside the vocabulary of 259"),
        ({"ids": [-1]}, "token -1"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"temperature": float("nan")}, "temperature"),
        ({"top_k": 0}, "top_k"),
        ({"top_p": 1.5}, "top_p"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_arguments_are_named_at_the_call(lm, arguments, message):
    with pytest.raises(vke.InputError, match=message):
        lm.stream_ids(**{"ids": PROMPT} | arguments)


def test_a_seed_fixes_the_draws(lm):
    def draw(**settings):
        return list(lm.stream_ids(PROMPT, 8, temperature=20, **settings))

    assert draw(seed=1) == draw(seed=1) != draw(seed=2)
    assert draw() != draw()
    assert draw(top_k=1) == draw(top_p=0) == tiny.greedy(WEIGHTS, PROMPT, 8)


@pytest.mark.parametrize(
    ("top_k", "top_p", "kept"),
    [(None, None, [0, 1, 3, 4, 5]), (3, None, [1, 3, 5]), (None, 0.5, [3, 5]), (2, 0.5, [3])],
)
def test_draws_follow_the_distribution(top_k, top_p, kept):
    logits, count = np.float32([0, 1, -np.inf, 2, -1, 1.5]), 300
    rule, state = choose_rule((), 2.0, top_k, top_p, 0)
    choose, drawn = vke.compile(rule.__call__), []
    for _ in range(count):
        token, state = choose(logits, *state)
        drawn.append(token)
    counts = Counter(token.item() for token in drawn)
    assert sorted(counts) == kept
    expected = softmax(logits[kept] / 2)
    spread = np.sqrt(expected * (1 - expected) / count)
    assert (abs([counts[token] / count for token in kept] - expected) <= 3.5 * spread).all()


@pytest.mark.parametrize("layout", ["optimum", "merged"])
def test_only_the_last_position_is_scored(tmp_path, layout):
    network = Network(next(tiny.save(tmp_path, WEIGHTS, layout).rglob("*.onnx")))
    feeds = {name: np.zeros((1, tiny.HEADS, 0, tiny.DEPTH), np.float32) for name in network.inputs}
    feeds |= {"input_ids": np.array([PROMPT]), "position_ids": np.arange(7)[None]}
    feeds |= {"attention_mask": np.ones((1, 7), int), "use_cache_branch": np.array([False])}
    (logits,) = vke.compile(lambda feeds: network(feeds, ["logits"]))(feeds)
    np.testing.assert_allclose(logits.numpy(), [[tiny.scores(WEIGHTS, PROMPT)]], atol=1e-3)


def test_a_recurrent_state_is_reused_only_as_a_whole(tmp_path):
    """The model's token is the sum of all so far, which its state holds."""
    g = tiny.Graph()
    ids = g.Cast(g.input("input_ids", ["batch", "sequence"], 7), to=1)
    total = g.Add(g.input("past_conv.0", ["batch", 1]), g.ReduceSum(ids, [1]))
    g.output("logits", g.Neg(g.Abs(g.Sub(total, np.arange(99, dtype=np.float32)))))
    g.output("present_conv.0", total)
    g.save(tmp_path / "model.onnx")
    lm = vke.LanguageModel(tmp_path, "fp32")
    assert list(lm.stream_ids([1, 2], 3)) == [3, 6, 12]
    assert list(lm.stream_ids([1, 2, 3, 6, 1], 1)) == [13]
    assert list(lm.stream_ids([1, 2, 5], 1)) == [8]
