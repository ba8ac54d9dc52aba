"""Words in context: their embeddings at every layer of BERT or RoBERTa, and their clusters."""

from lbmx.text.checkpoint import load_checkpoint
from lbmx.text.clusterer import Recipe, WordClusterer
from lbmx.text.embedding import Embeddings, embed_words, encode
from lbmx.text.steps import cluster_layers

__all__ = [
    "Embeddings",
    "Recipe",
    "WordClusterer",
    "cluster_layers",
    "embed_words",
    "encode",
    "load_checkpoint",
]
