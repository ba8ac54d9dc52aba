"""The forms of a checkpoint, and what is said of those that cannot be loaded."""

import json
import os
import shutil

import huggingface_hub
import jax.numpy as jnp
import numpy as np
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.numpy import load_file, save_file

from lbmx.text import embed_words, load_checkpoint
from lbmx.text.store import encode_once
from tests.text.tiny import write_checkpoint


@pytest.fixture
def model(tmp_path):
    return write_checkpoint(tmp_path / "model")


def oak(model):
    return embed_words(["the oak"], ["oak"], model)


@pytest.fixture
def sharded(model):
    tensors = load_file(model / "model.safetensors")
    (model / "model.safetensors").unlink()
    shards = {name: f"{i % 2}.safetensors" for i, name in enumerate(tensors)}
    for shard in set(shards.values()):
        save_file({name: tensors[name] for name in shards if shards[name] == shard}, model / shard)
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    return model


@pytest.fixture
def cached(sharded, tmp_path, monkeypatch):
    """The shards as the Hugging Face cache holds some/model, with HF_HUB_OFFLINE=1."""
    repository, commit = tmp_path / "cache/models--some--model", "0" * 40
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return shutil.copytree(sharded, repository / "snapshots" / commit)


def test_shards_in_a_folder_and_in_the_cache_offline(sharded, cached, bert):
    np.testing.assert_array_equal(oak(sharded), oak(bert))
    np.testing.assert_array_equal(oak("some/model"), oak(bert))


def test_a_missing_shard_is_named(sharded, cached):
    (sharded / "1.safetensors").unlink()
    with pytest.raises(OSError, match=r"lacks 1 of the 2 shards of its weights: 1\.safetensors"):
        load_checkpoint(sharded)
    (cached / "1.safetensors").unlink()
    with pytest.raises(OSError, match=r"its 1\.safetensors is not in the Hugging Face cache"):
        load_checkpoint("some/model")
    (cached / "model.safetensors.index.json").write_text("{")
    with pytest.raises(ValueError, match=r"index\.json of 'some/model' is damaged"):
        load_checkpoint("some/model")
    (cached / "model.safetensors.index.json").unlink()
    with pytest.raises(OSError, match=r"its model\.safetensors is not in the Hugging Face cache"):
        load_checkpoint("some/model")


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_half_precision_weights(model, bert, dtype):
    path = model / "model.safetensors"
    save_file({name: value.astype(dtype) for name, value in load_file(path).items()}, path)
    assert oak(model).dtype == np.float32
    np.testing.assert_allclose(oak(model), oak(bert), atol=0.05)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gpt2"}, "architecture 'gpt2'; lbmx runs only bert, roberta"),
        ({"hidden_act": "relu"}, "hidden_act='relu'"),
        ({"num_hidden_layers": 4}, "lack 'encoder.layer.3"),
        ({"intermediate_size": 25}, "do not have the sizes in its config.json"),
    ],
)
def test_another_architecture(model, change, message):
    path = model / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        load_checkpoint(model)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "vocab.txt"])
def test_a_missing_file(model, name):
    (model / name).unlink()
    with pytest.raises(OSError, match=f"has no {name.replace('vocab.txt', 'tokenizer')}"):
        load_checkpoint(model)


@pytest.mark.parametrize(
    ("name", "message"), [("config.json", "not valid JSON"), ("model.safetensors", "damaged")]
)
def test_a_file_cut_short(model, name, message):
    (model / name).write_bytes((model / name).read_bytes()[:-20])
    with pytest.raises(ValueError, match=message):
        load_checkpoint(model)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (LocalEntryNotFoundError("offline"), "Check the name and the network"),
        (OSError("404 Client Error\nmore"), "Hugging Face hub: 404 Client Error$"),
    ],
)
def test_no_network_and_no_such_model(monkeypatch, error, message):
    def download(*_):
        raise error

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(OSError, match=f"'some/model' is not a folder.*{message}"):
        load_checkpoint("some/model")


def test_kept_embeddings_serve_only_the_same_request(model, tmp_path):
    def reused(sentence="the oak", span=(4, 7), pooling="mean"):
        found, again = encode_once(tmp_path / "kept.npz", [sentence], [span], str(model), pooling)
        expected = embed_words([sentence], [span], model, pooling=pooling)
        np.testing.assert_array_equal(found.layers, expected)
        return again

    assert [reused(), reused()] == [False, True]
    for change in {"sentence": "the elm"}, {"span": (0, 3)}, {"pooling": "first"}:
        assert [reused(**change), reused()] == [False, False]
    write_checkpoint(model, seed=1)
    os.utime(model / "model.safetensors", (0, 0))
    assert not reused()
    (tmp_path / "kept.npz").write_bytes((tmp_path / "kept.npz").read_bytes()[:100])
    assert [reused(), reused()] == [False, True]


@pytest.mark.parametrize(("kind", "reused"), [("bert", True), ("xlm-roberta", False)])
def test_embeddings_kept_by_the_first_release_are_reused_where_right(tmp_path, kind, reused):
    path = tmp_path / "kept.npz"
    request = path, ["the oak"], [(4, 7)], str(write_checkpoint(tmp_path / "model", kind))
    encode_once(*request)
    with np.load(path) as stored:
        released = {name: stored[name] for name in ("key", "states", "n_pieces", "contexts")}
    np.savez(path, **released)
    assert [encode_once(*request)[1], encode_once(*request)[1]] == [reused, True]
