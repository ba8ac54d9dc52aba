"""Hidden states against transformers' PyTorch models."""

import numpy as np
import pytest

from lbmx.text import encode, load_checkpoint

pytestmark = pytest.mark.slow

CASES = [
    ("Willows grow by the river bank.", "Willows"),
    ("She  hurt her hypothalamus, or so she said.", "hurt"),
    ("A naïve café owner", "café"),
    ("the old oak " * 30 + "and a chrysanthemum", "chrysanthemum"),
]


def largest_gap(name):
    torch = pytest.importorskip("torch")
    from transformers import AutoModel

    checkpoint = load_checkpoint(name)
    found = encode(*zip(*CASES, strict=True), checkpoint).states
    model, gaps = AutoModel.from_pretrained(name), []
    for ours, (sentence, word) in zip(found, CASES, strict=True):
        inputs = checkpoint.tokenizer(sentence, return_offsets_mapping=True, return_tensors="pt")
        starts, ends = inputs.pop("offset_mapping")[0].T
        start = sentence.index(word)
        own = (starts >= start) & (ends <= start + len(word)) & (starts < ends)
        with torch.no_grad():
            states = torch.cat(model(**inputs, output_hidden_states=True).hidden_states)
        gaps.append(np.abs(states[:, own].mean(1).numpy() - ours).max())
    return max(gaps)


def test_tiny_checkpoints(folder):
    assert largest_gap(folder) < 1e-5


@pytest.mark.parametrize("name", ["google-bert/bert-base-cased", "FacebookAI/roberta-base"])
def test_published_checkpoints(name):
    pytest.importorskip("torch")
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "model.safetensors")
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")
    assert largest_gap(name) < 1e-3
