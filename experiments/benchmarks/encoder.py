"""Embedding words with lbmx against PyTorch on the same cores: the time, and the largest gap.

    python -m experiments.benchmarks.encoder [TABLE] [--model NAME] [--quick]

PyTorch, which you install yourself, runs on the CPU, gets each distinct sentence once, in batches
of like length, and is tried with several batch sizes. Each time is the least of several warm runs,
taken in turn, from the text to the (words, layers, width) array.
"""

import argparse
import os
import time
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from lbmx.io.words import read_words
from lbmx.text import embed_words, load_checkpoint

SHARED = Path(os.environ.get("LBMX_SHARED", Path(__file__).parents[3] / "shared"))


def with_pytorch(
    sentences: list[str], spans: np.ndarray, model: Any, tokenizer: Any, batch_size: int
) -> np.ndarray:
    import torch

    rows: dict[str, list[int]] = {}
    for row, sentence in enumerate(sentences):
        rows.setdefault(sentence, []).append(row)
    distinct = list(rows)
    order = np.argsort([len(pieces) for pieces in tokenizer(distinct)["input_ids"]])
    config = model.config
    layers = np.empty((len(spans), config.num_hidden_layers, config.hidden_size), np.float32)
    for top in range(0, len(order), batch_size):
        texts = [distinct[i] for i in order[top : top + batch_size]]
        inputs = tokenizer(texts, padding=True, return_offsets_mapping=True, return_tensors="pt")
        offsets = inputs.pop("offset_mapping")
        with torch.inference_mode():
            states = model(**inputs, output_hidden_states=True).hidden_states[1:]
        for i, text in enumerate(texts):
            starts, ends = offsets[i].T
            for row in rows[text]:
                own = (starts < spans[row, 1]) & (ends > spans[row, 0]) & (starts < ends)
                layers[row] = [state[i, own].mean(0).numpy() for state in states]
    return layers


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", nargs="?", type=Path, default=SHARED / "data/words/semcor3.tsv")
    parser.add_argument("--model", default="google-bert/bert-base-cased")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="12 words, to check that it runs")
    parser.add_argument("--words", type=int, help="only the first ones")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    options = parser.parse_args(arguments)
    clock = time.process_time if options.cpu_time else time.perf_counter
    from transformers import AutoModel

    words = read_words(options.table)[: 12 if options.quick else options.words]
    inputs = list(words["sentence"]), words[["start", "end"]].to_numpy()
    checkpoint, model = load_checkpoint(options.model), AutoModel.from_pretrained(options.model)
    runs = {f"lbmx ({jax.default_backend()})": partial(embed_words, *inputs, checkpoint)}
    for size in 8, 32:
        run = partial(with_pytorch, *inputs, model, checkpoint.tokenizer, size)
        runs[f"PyTorch, batches of {size}"] = run

    results = [run() for run in runs.values()]
    seconds = np.full(len(runs), np.inf)
    for _ in range(1 if options.quick else options.repeats):
        for i, run in enumerate(runs.values()):
            start = clock()
            run()
            seconds[i] = min(seconds[i], clock() - start)
    columns = {
        "words a second": len(words) / seconds,
        "time over lbmx's": seconds / seconds[0],
        "largest gap": [np.abs(result - results[0]).max() for result in results],
    }
    table = pd.DataFrame(columns, list(runs))
    print(f"{options.model}, {len(words)} words")
    print(table.to_string(float_format="{:.3g}".format))
    return table


if __name__ == "__main__":
    main()
