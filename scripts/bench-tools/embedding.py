"""Embedding under `ctxfs index`, against onnxruntime with the same model in int8."""

import os
import random
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

from harness import Row, expect, project, seconds

PASSAGES = 4_000
TOKENS = 165
# The default model, as its ONNX port publishes it.
MODEL = "Xenova/all-MiniLM-L6-v2"
BATCHES = [1, 8, 32]
# Each is one token.
WORDS = """time year way day man thing life hand part child eye place work week case point
group fact home water room area money story month book word side kind head house game line end
law car city name team idea body back face level door art war party girl"""


def passages() -> list[str]:
    chance = random.Random(1)
    words = WORDS.split()
    # The model adds a token at each end.
    return [" ".join(chance.choices(words, k=TOKENS - 2)) for _ in range(PASSAGES)]


def onnxruntime_rate(texts: list[str]) -> float:
    """From text to pooled vectors on every core, at the batch size that suits it best."""
    hub, numpy, ort, tokenizers = map(
        import_module, ["huggingface_hub", "numpy", "onnxruntime", "tokenizers"]
    )
    tokenizer = tokenizers.Tokenizer.from_file(
        hub.hf_hub_download(MODEL, "tokenizer.json")
    )
    tokenizer.padding = tokenizer.truncation = None
    compiled = tokenizer.compile()
    options = ort.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    weights = hub.hf_hub_download(MODEL, "onnx/model_quantized.onnx")
    session = ort.InferenceSession(weights, options)

    def embed(batch: int) -> None:
        for start in range(0, len(texts), batch):
            encoded = compiled.encode_batch(texts[start : start + batch])
            ids = numpy.array([text.ids for text in encoded])
            expect("tokens", ids.shape[1], TOKENS)
            inputs = {
                "input_ids": ids,
                "attention_mask": ids * 0 + 1,
                "token_type_ids": ids * 0,
            }
            session.run(None, inputs)[0].mean(axis=1)

    return max(len(texts) / seconds(partial(embed, batch)) for batch in BATCHES)


def embedding(binary: Path) -> Iterator[Row]:
    texts = passages()
    theirs = onnxruntime_rate(texts[: PASSAGES // 5])
    with project(binary, '[knowledge.host]\ndir = "host"\n', preamble="") as ours:
        (ours.home / "host").mkdir()
        ours.ctxfs("index", "--fetch-only")
        for number, text in enumerate(texts):
            (ours.home / f"host/{number}.txt").write_text(text, encoding="utf-8")
        said: list[str] = []
        rate = PASSAGES / seconds(lambda: said.append(ours.ctxfs("index")))
        count, _, how = said[0].removeprefix("Indexed ").partition(" ")
        expect(
            "all were embedded",
            (int(count) >= PASSAGES, "meaning" in how),
            (True, True),
        )
    yield Row(
        f"`ctxfs index` of {PASSAGES:,} passages of {TOKENS} tokens, from a cold start",
        f"{rate:.0f} a second",
        f"onnxruntime in int8: {theirs:.0f} a second",
        "as many",
        rate >= theirs,
    )


GROUPS = {"embedding": embedding}
