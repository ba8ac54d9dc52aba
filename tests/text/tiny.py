"""Tiny random checkpoints, and their forward pass written out in NumPy."""

import json
import string
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax
from tokenizers import Tokenizer
from tokenizers.models import Unigram
from tokenizers.pre_tokenizers import ByteLevel

from lbmx.text import Embeddings

WIDTH, LAYERS, HEADS, INNER, POSITIONS = 16, 3, 2, 24, 128
TOPICS = {"body": ["arm", "leg", "eye"], "tree": ["oak", "elm", "ash"]}
WORDS = ["the", "an", "old", "bank", "river", "by", *TOPICS["body"], *TOPICS["tree"]]


def _write_tokenizer(folder, kind):
    """Whole pieces for `WORDS`, and single characters for the rest. Returns how many."""
    if kind == "bert":
        letters = [*string.ascii_letters, "é", "\u0301", *".,<>[]=$"]
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *letters]
        pieces += [f"##{letter}" for letter in letters]
        (folder / "vocab.txt").write_text("\n".join(pieces) + "\n", encoding="utf-8")
        (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
        return len(pieces)
    if kind == "xlm-roberta":
        # A word outside `WORDS` is a lone space marker, and then its letters.
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "▁", *string.ascii_letters, "."]
        pieces += [f"▁{word}" for word in WORDS]
        Tokenizer(Unigram([(piece, -1.0) for piece in pieces], 3)).save(
            str(folder / "tokenizer.json")
        )
        return len(pieces)
    # Byte-level BPE writes a space as Ġ.
    merges = {(f"Ġ{word[:i]}", word[i]): None for word in WORDS for i in range(len(word))}
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
    pieces += map("".join, merges)
    (folder / "vocab.json").write_text(json.dumps({piece: i for i, piece in enumerate(pieces)}))
    lines = ["#version: 0.2", *map(" ".join, merges)]
    (folder / "merges.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return len(pieces)


def write_checkpoint(folder: Path, kind: str = "bert", seed: int = 0) -> Path:
    """BERT is saved as the hub has it, with a prefix, gamma and beta; RoBERTa is saved bare."""
    folder.mkdir(parents=True, exist_ok=True)
    bert = kind == "bert"
    config = {
        "model_type": kind,
        "vocab_size": _write_tokenizer(folder, kind),
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "intermediate_size": INNER,
        "max_position_embeddings": POSITIONS + (0 if bert else 2),
        "type_vocab_size": 2,
        "pad_token_id": 0 if bert else 1,
        # Large enough for the wrong one to show.
        "layer_norm_eps": 0.05,
    }
    (folder / "config.json").write_text(json.dumps(config))

    rng = np.random.default_rng(seed)
    tensors = {
        "embeddings.word_embeddings.weight": rng.normal(0, 1, (config["vocab_size"], WIDTH)),
        "embeddings.position_embeddings.weight": rng.normal(
            0, 0.1, (config["max_position_embeddings"], WIDTH)
        ),
        "embeddings.token_type_embeddings.weight": rng.normal(0, 0.3, (2, WIDTH)),
    }
    norms = ["embeddings.LayerNorm"]
    for layer in (f"encoder.layer.{i}" for i in range(LAYERS)):
        norms += [f"{layer}.attention.output.LayerNorm", f"{layer}.output.LayerNorm"]
        shapes = {f"attention.self.{name}": (WIDTH, WIDTH) for name in ("query", "key", "value")}
        shapes["attention.output.dense"] = WIDTH, WIDTH
        shapes |= {"intermediate.dense": (INNER, WIDTH), "output.dense": (WIDTH, INNER)}
        for name, shape in shapes.items():
            tensors[f"{layer}.{name}.weight"] = rng.normal(0, 0.2, shape)
            tensors[f"{layer}.{name}.bias"] = rng.normal(0, 0.1, shape[0])
    for norm in norms:
        tensors[f"{norm}.{'gamma' if bert else 'weight'}"] = rng.normal(1, 0.1, WIDTH)
        tensors[f"{norm}.{'beta' if bert else 'bias'}"] = rng.normal(0, 0.1, WIDTH)
    stored = {"bert." * bert + name: value.astype(np.float32) for name, value in tensors.items()}
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    return folder


def hidden_states(folder, pieces):
    """The (pieces, 1 + layers, width) states of one unpadded sequence, in float64."""
    config = json.loads((folder / "config.json").read_text())
    tensors = {
        name.removeprefix("bert.").replace("gamma", "weight").replace("beta", "bias"): value
        for name, value in load_file(folder / "model.safetensors").items()
    }

    def dense(name, x):
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(1)[:, None]) / np.sqrt(x.var(1) + config["layer_norm_eps"])[:, None]
        return x * tensors[f"{name}.LayerNorm.weight"] + tensors[f"{name}.LayerNorm.bias"]

    places = np.arange(len(pieces)) + (0 if config["model_type"] == "bert" else 2)
    x = tensors["embeddings.word_embeddings.weight"][list(pieces)].astype(float)
    x += tensors["embeddings.position_embeddings.weight"][places]
    states = [norm("embeddings", x + tensors["embeddings.token_type_embeddings.weight"][0])]
    for layer in (f"encoder.layer.{i}" for i in range(LAYERS)):
        x = states[-1]
        parts = [
            np.hsplit(dense(f"{layer}.attention.self.{name}", x), HEADS)
            for name in ("query", "key", "value")
        ]
        heads = [
            softmax(q @ k.T / np.sqrt(WIDTH / HEADS), 1) @ v for q, k, v in zip(*parts, strict=True)
        ]
        attended = dense(f"{layer}.attention.output.dense", np.hstack(heads))
        x = norm(f"{layer}.attention.output", x + attended)
        inner = dense(f"{layer}.intermediate.dense", x)
        inner *= (1 + erf(inner / np.sqrt(2))) / 2
        states.append(norm(f"{layer}.output", x + dense(f"{layer}.output.dense", inner)))
    return np.stack(states, 1)


def topic_rows(n=60, seed=0):
    """(word, sentence, label): "arm" or "oak" among other words of its topic."""
    rng = np.random.default_rng(seed)
    rows = []
    for i in range(n):
        label, (word, *others) = list(TOPICS.items())[i % 2]
        around = list(rng.choice([*others, "the", "old"], 6))
        around.insert(rng.integers(1, 6), word)
        rows.append((word, " ".join(around) + ".", label))
    return rows


def write_table(path, rows):
    lines = ["word\tsentence\tlabel", *map("\t".join, rows)]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def planted_words(n_classes):
    """The embeddings of 60 words, and their classes."""
    rng, classes = np.random.default_rng(0), np.arange(60) % n_classes
    shape = 1 + LAYERS, WIDTH
    states = rng.normal(size=(60, *shape)) + rng.normal(0, 1.5, (n_classes, *shape))[classes]
    return Embeddings(np.float32(states), np.ones(60, int)), classes
