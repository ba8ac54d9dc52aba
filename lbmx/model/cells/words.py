"""The words on a table's links: topics that all blocks share, in shares that belong to a block."""

from dataclasses import replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from lbmx.data.arrays import cast, einsum, libraries, pytree
from lbmx.data.compiling import jit
from lbmx.data.corpus import Corpus
from lbmx.data.matrix import Matrix
from lbmx.data.operators import Operator
from lbmx.data.operators.stacking import Placement, stack_values
from lbmx.families._categorical import categorical
from lbmx.families.family import Params
from lbmx.model.cells.products import ProductCells
from lbmx.model.solvers.augmented import (
    AugmentedBlocks,
    Dirichlet,
    OwnFamily,
    in_float64,
    statistics_of,
)

_SHARE_STEPS, _FIT_STEPS = 10, 150


class TopicBlocks(AugmentedBlocks):
    """The criteria integrate the shares and the topics out, by the variational bound of LDA."""

    smoothed = 1.0

    def first(self) -> Params:
        """The cells' own topics, with shares that suit them, so that no step blurs them."""
        params = self.each("mean", self.priors) | {"topics": self.cells.topics}
        return self.climb(params, 1.0, _SHARE_STEPS, ["topics"])

    @staticmethod
    def assess(cells: Any, rows: np.ndarray, columns: np.ndarray, params: Params) -> float:
        words = statistics_of(cells, rows.astype(columns.dtype), columns)
        return _bound(cells, words, _factor(cells, words, params))

    @staticmethod
    def assess_labels(
        cells: Any, rows: np.ndarray, columns: np.ndarray, params: Params, symmetric: bool
    ) -> tuple[float, float]:
        return (TopicBlocks.assess(cells, rows, columns, params),) * 2


@jit()
def _factor(cells: "WordCells", words: Array, params: Params | None) -> Any:
    blocks = TopicBlocks.of(cells, words)
    return blocks.factor(params or blocks.climb(blocks.first(), 1.0, _FIT_STEPS))


def _bound(cells: "WordCells", words: Array, factor: Any) -> float:
    own = in_float64((cells.share_prior, cells.word_prior))
    cells = replace(cells, share_prior=own[0], word_prior=own[1])
    return float(in_float64(factor).bound(TopicBlocks.of(cells, in_float64(words))).sum())


def fit_topics(cells: "WordCells", words: Array) -> tuple[float, np.ndarray, np.ndarray]:
    """From the cells' topics and the blocks' words: the bound, the shares and the topics."""
    factor, count = _factor(cells, words, None), np.count_nonzero(cells.share_prior)
    shares, topics = (Dirichlet.mean(in_float64(factor.counts[name])) for name in cells.laws)
    return _bound(cells, words, factor), shares[..., :count], topics[0, 0, :count]


@pytree
class WordCells:
    """The operator has a row of word counts for each link, which joins `ends`.

    Topics are padded to a few numbers, and those that are padding have a `share_prior` of 0.
    `topics` are where a fit begins.
    """

    operator: Operator
    ends: tuple[Int[Array, " links"], Int[Array, " links"]]
    sizes: tuple[Float[Array, " n"], Float[Array, " d"]]
    share_prior: Float[Array, " Q"]
    word_prior: Array
    topics: Float[Array, "1 1 Q V"]

    solver: ClassVar = TopicBlocks
    family: ClassVar = OwnFamily()
    laws: ClassVar = {"topic_shares": Dirichlet, "topics": Dirichlet}

    @classmethod
    def of(cls, corpus: Corpus, share_prior: float, word_prior: float) -> "WordCells":
        """With one topic."""
        rest: Any = (
            corpus.ends,
            tuple(map(np.ones, corpus.shape)),
            np.array([share_prior]),
            word_prior,
        )
        operator = stack_values(Matrix(corpus.counts), Placement())
        cells = cls(operator, *jax.tree.map(jnp.asarray, rest), jnp.zeros(()))  # type: ignore[call-arg]
        return cells.starting(corpus.counts.sum(0)[None] + word_prior)

    def starting(self, topics: np.ndarray, room: int = 0) -> "WordCells":
        """The same cells with these topics, in `room` places."""
        room = room or max(8, 1 << (len(topics) - 1).bit_length())
        prior = np.asarray(self.share_prior)[0] * (np.arange(room) < len(topics))
        topics = np.pad(topics, ((0, room - len(topics)), (0, 0)), constant_values=1)
        found = jax.device_put((prior, Dirichlet.mean(topics)[None, None].astype(prior.dtype)))
        return replace(self, share_prior=found[0], topics=found[1])

    def work(self, rows: int, columns: int) -> float:
        return (3.0 * self.operator.entries + 8 * self.topics.size) * rows * columns

    def priors(self, rows: int, columns: int) -> Params:
        xp, _ = libraries(self.share_prior)
        return {
            "topic_shares": xp.broadcast_to(
                self.share_prior, (rows, columns, len(self.share_prior))
            ),
            "topics": xp.broadcast_to(self.word_prior, self.topics.shape),
        }

    def law(self, naturals: Params) -> Float[Array, "K L V"]:
        xp, _ = libraries(naturals["topics"])
        shares, topics = xp.exp(naturals["topic_shares"]), xp.exp(naturals["topics"][0, 0])
        chances = shares @ topics if xp is np else einsum("klq,qv->klv", shares, topics)
        return xp.log(chances + 1e-18)

    def distribution(self, params: Params) -> Array:
        return self.law({name: Dirichlet.natural(x) for name, x in params.items()})

    def project(self, axis: int, other: Array) -> Array:
        return other

    def scores(self, axis: int, other: Array, distribution: Array) -> Array:
        distribution = distribution.swapaxes(0, axis)
        table = self.operator.product(0, distribution.reshape(-1, distribution.shape[2]).T)
        table = table.reshape(-1, *distribution.shape[:2]) * other[self.ends[1 - axis], None]
        return jax.ops.segment_sum(table.sum(2), self.ends[axis], len(self.sizes[axis]))

    def statistics(self, axis: int, other: Array, own: Array) -> Float[Array, "K L V"]:
        """Each block's words."""
        inside = own[self.ends[axis], :, None] * other[self.ends[1 - axis], None, :]
        words = self.operator.product(1, inside.reshape(len(inside), -1))[:, 0]
        return words.T.reshape(*inside.shape[1:], -1).swapaxes(0, axis)

    def log_likelihood(self, statistics: Array, distribution: Array) -> Float[Array, "K L"]:
        return (statistics * distribution).sum(2)

    def draw_counts(self, key: Array, words: Array, params: Params) -> Params:
        """Deal each block's words out to the topics, one topic at a time."""
        chances = jnp.moveaxis(params["topic_shares"][..., None] * params["topics"], 2, 0)
        among = jax.lax.cumsum(chances, reverse=True)

        def deal(left: Array, own: tuple) -> tuple[Array, tuple]:
            taken = jax.random.binomial(own[0], left, jnp.nan_to_num(own[1] / own[2]).clip(0, 1))
            return left - taken, (taken.sum(2), taken.sum((0, 1)))

        keys = jax.random.split(key, len(chances))
        shares, topics = jax.lax.scan(deal, jnp.round(words), (keys, chances, among))[1]
        return {"topic_shares": jnp.moveaxis(shares, 0, 2), "topics": topics[None, None]}


def grouped_words(corpus: Corpus, groups: np.ndarray) -> ProductCells:
    """A stand-in with closed forms, in which a word is known only by its group."""
    size = max(2, groups.max() + 1)
    counts = corpus.counts @ np.eye(size)[groups]
    layers = [corpus.layer(x) for x in (counts.sum(1), *counts.T[1:])]
    rest = cast((tuple(map(np.ones, corpus.shape)), np.zeros(size)))
    operator = Placement().sparse(Matrix(layers[0]), layers)
    return ProductCells(operator, rest[0], rest[1], categorical(int(size), concentration=0.5))
