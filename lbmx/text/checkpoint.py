"""Loading a Hugging Face checkpoint into the Flax encoder."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors import SafetensorError, safe_open

from lbmx.text.encoder import Encoder

DEFAULT_MODEL = "google-bert/bert-base-cased"

_ARCHITECTURES = ("bert", "roberta", "xlm-roberta")
_INDEX = "model.safetensors.index.json"
_DENSE = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attended": "attention.output.dense",
    "inner": "intermediate.dense",
    "output": "output.dense",
}
_NORMS = {"attended_norm": "attention.output.LayerNorm", "output_norm": "output.LayerNorm"}


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A pretrained encoder: the Flax module, its variables and its tokenizer."""

    name: str
    encoder: Encoder = field(repr=False)
    variables: dict[str, Any] = field(repr=False)
    tokenizer: Any = field(repr=False)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Checkpoint":
        # scikit-learn's `clone` would otherwise copy the weights, which never change.
        return self


def load_checkpoint(model: str | os.PathLike[str] = DEFAULT_MODEL) -> Checkpoint:
    """Load a BERT or RoBERTa once, to pass as `model` to several calls.

    Parameters
    ----------
    model : str or path
        A name on the Hugging Face hub, or a folder with ``config.json``, the tokenizer's files and
        weights in the safetensors format.

    Returns
    -------
    Checkpoint
        The tokenizer, the configuration and the weights.

    Raises
    ------
    OSError
        If the model can be neither found nor downloaded.
    ValueError
        If it has another architecture, or damaged weights.

    Examples
    --------
    >>> load_checkpoint("FacebookAI/roberta-base").encoder.n_layers  # doctest: +SKIP
    12
    """
    from transformers import AutoConfig, AutoTokenizer

    name = os.fspath(model)
    config_file, architecture = read_architecture(name)
    if architecture not in _ARCHITECTURES:
        raise ValueError(
            f"The model {name!r} has the architecture {architecture!r}; lbmx runs only "
            f"{', '.join(_ARCHITECTURES)}."
        )
    config = AutoConfig.from_pretrained(config_file)
    for key, wanted in (
        ("hidden_act", "gelu"),
        ("position_embedding_type", "absolute"),
        ("is_decoder", False),
    ):
        if (found := getattr(config, key, wanted)) != wanted:
            raise ValueError(f"The model {name!r} has {key}={found!r}; lbmx runs only {wanted!r}.")

    # RoBERTa numbers its positions from just after the padding's id.
    first_position = 0 if architecture == "bert" else config.pad_token_id + 1
    encoder = Encoder(
        vocabulary_size=config.vocab_size,
        n_positions=config.max_position_embeddings - first_position,
        width=config.hidden_size,
        n_layers=config.num_hidden_layers,
        heads=config.num_attention_heads,
        inner_width=config.intermediate_size,
        epsilon=config.layer_norm_eps,
    )
    try:
        params = _arrange(_tensors(name), encoder.n_layers, first_position)
    except KeyError as error:
        raise ValueError(f"The weights of {name!r} lack {error}.") from error
    except SafetensorError as error:
        raise ValueError(f"The weights of {name!r} are damaged: {error}.") from error
    piece = np.zeros((1, 1), np.int32)
    shapes = jax.eval_shape(encoder.init, jax.random.key(0), piece, piece, piece)["params"]
    if jax.tree.map(np.shape, shapes) != jax.tree.map(np.shape, params):
        raise ValueError(f"The weights of {name!r} do not have the sizes in its config.json.")
    tokenizer = AutoTokenizer.from_pretrained(name)
    # Without its files, transformers builds a tokenizer that knows only the special pieces.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise OSError(f"The model {name!r} has no tokenizer files, such as tokenizer.json.")
    if len(tokenizer) > len(params["pieces"]["embedding"]):
        raise ValueError(
            f"The tokenizer of {name!r} has {len(tokenizer)} pieces, but its weights embed only "
            f"{len(params['pieces']['embedding'])}."
        )
    return Checkpoint(name, encoder, {"params": params}, tokenizer)


def read_architecture(name: str) -> tuple[Path, str | None]:
    """The model's config.json, and the architecture that it declares."""
    config_file = _fetch(name, "config.json")
    if config_file is None:
        raise OSError(f"The model {name!r} has no config.json.")
    try:
        return config_file, json.loads(config_file.read_bytes()).get("model_type")
    except ValueError as error:
        raise ValueError(f"The config.json of {name!r} is not valid JSON: {error}.") from error


def _fetch(name: str, filename: str) -> Path | None:
    """The path of one of the model's files, downloaded if need be; None if it has no such file."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    if Path(name).is_dir():
        return path if (path := Path(name, filename)).is_file() else None
    try:
        return Path(hf_hub_download(name, filename))
    except RemoteEntryNotFoundError:
        return None
    except LocalEntryNotFoundError as error:
        raise OSError(
            f"The model {name!r} is not a folder, its {filename} is not in the Hugging Face cache, "
            "and the hub did not serve it. Check the name and the network, or give a folder that "
            "holds the model."
        ) from error
    except (OSError, ValueError) as error:
        raise OSError(
            f"The model {name!r} is not a folder, and cannot be had from the Hugging Face hub: "
            f"{str(error).strip().splitlines()[0]}"
        ) from error


def _weight_files(name: str) -> list[Path]:
    """The one file of weights, or all the shards that the index lists."""
    try:
        if single := _fetch(name, "model.safetensors"):
            return [single]
        index = _fetch(name, _INDEX)
    except OSError as error:
        # Offline, a file that the model never had looks like one that was never downloaded.
        try:
            index = _fetch(name, _INDEX)
        except OSError:
            index = None
        if index is None:
            raise error
    if index is None:
        raise OSError(
            f"The model {name!r} has no model.safetensors; lbmx does not read PyTorch's pickles. "
            "`save_pretrained` of transformers converts them."
        )
    try:
        shards = sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    except (ValueError, KeyError) as error:
        raise ValueError(f"The {_INDEX} of {name!r} is damaged: {error}.") from error
    files = {shard: _fetch(name, shard) for shard in shards}
    if missing := [shard for shard, file in files.items() if file is None]:
        raise OSError(
            f"The model {name!r} lacks {len(missing)} of the {len(shards)} shards of its weights: "
            f"{', '.join(missing)}."
        )
    return list(filter(None, files.values()))


def _tensors(name: str) -> dict[str, Any]:
    """Every tensor, still on disk, under the name that a bare encoder gives it."""
    tensors = {}
    for file in _weight_files(name):
        stored = safe_open(file, framework="numpy")
        for key in stored.keys():  # noqa: SIM118 (not a dict)
            bare = re.sub(r"^(bert|roberta)\.", "", key)
            tensors[bare.replace(".gamma", ".weight").replace(".beta", ".bias")] = stored, key
    return tensors


def _arrange(tensors: dict[str, Any], n_layers: int, first_position: int) -> dict[str, Any]:
    """The parameters of `Encoder`, on the device, with the layers stacked."""

    def read(name: str) -> np.ndarray:
        stored, key = tensors[name]
        return np.asarray(stored.get_tensor(key), np.float32)

    def stack(name: str) -> jax.Array:
        # PyTorch stores a dense layer as (out, in).
        layers = [read(f"encoder.layer.{i}.{name}").T for i in range(n_layers)]
        return jax.device_put(np.stack(layers))

    layers = {
        ours: {weight: stack(f"{theirs}.weight"), "bias": stack(f"{theirs}.bias")}
        for weight, names in (("kernel", _DENSE), ("scale", _NORMS))
        for ours, theirs in names.items()
    }
    positions = read("embeddings.position_embeddings.weight")[first_position:]
    return jax.device_put(
        {
            "pieces": {"embedding": read("embeddings.word_embeddings.weight")},
            "positions": {"embedding": positions},
            "token_type": read("embeddings.token_type_embeddings.weight")[0],
            "embedding_norm": {
                "scale": read("embeddings.LayerNorm.weight"),
                "bias": read("embeddings.LayerNorm.bias"),
            },
            "layers": layers,
        }
    )
