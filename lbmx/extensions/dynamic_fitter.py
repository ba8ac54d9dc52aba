"""Variational EM for the dynamic zero-inflated block model.

The search leaves the proportions and the sparsity free at each time, where they have closed forms.
The networks take their place in the final run.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr, expit, logit, softmax
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from lbmx.extensions import flows
from lbmx.extensions.climb import Fit, Fitter, Pair, Sizes, Start, hardened, ordered, without_empty
from lbmx.extensions.slices import Slices
from lbmx.inference.partitions import best_match
from lbmx.models.closed_forms import RATE_FLOOR
from lbmx.models.proportions import Proportions
from lbmx.search.kmeans import kmeans

_EDGE = 1e-6  # keeps the sparsity from 0 and 1
_SWEEPS = 2  # for each fresh attempt at one time's labels
_ORDERS = 120
_FIRST_TRAINING, _TRAINING = 1500, 300  # Adam steps in an M step

Curves = tuple[np.ndarray, ...]  # the row and column proportions, and the sparsity


class Cells(NamedTuple):
    """The blocks' rates, (K, L), and the sparsity, (T,)."""

    rate: np.ndarray
    sparsity: np.ndarray

    @property
    def law(self) -> np.ndarray:
        """(3, T, K, L): what a zero, a positive cell and one count add to the log-likelihood."""
        gate = self.sparsity[:, None, None]
        positive = np.log1p(-gate) - self.rate
        zero = np.logaddexp(np.log(gate), positive)
        return np.stack([zero, positive, np.broadcast_to(np.log(self.rate), zero.shape)])

    def maximise(self, sums: np.ndarray, steps: int = 20, held: bool = False) -> "Cells":
        """EM over which zeros are the Poisson law's own. `held` keeps the sparsity."""
        (rate, sparsity), cells = self, sums[:2].sum((0, 2, 3))
        positive, total = sums[1:].sum(1)
        for _ in range(steps):
            forced = sums[0] * expit(logit(sparsity)[:, None, None] + rate)
            exposure = np.maximum(positive + (sums[0] - forced).sum(0), 1e-12)
            before, rate = rate, np.maximum(total / exposure, RATE_FLOOR)
            if not held:
                share = (forced.sum((1, 2)) + _EDGE * sparsity) / (cells + _EDGE)
                sparsity = np.clip(share, _EDGE, 1 - _EDGE)
            if (exposure * (rate - before) ** 2 / rate).sum() < 1e-4:
                break
        return Cells(rate, sparsity)

    @classmethod
    def of(cls, sums: np.ndarray, sparsity: np.ndarray) -> "Cells":
        """From a guess at the sparsity, and the rates that go with it."""
        exposure = np.tensordot(1 - sparsity, sums[0] + sums[1], 1)
        rate = np.maximum(sums[2].sum(0) / np.maximum(exposure, 1e-12), RATE_FLOOR)
        return cls(rate, np.clip(sparsity, 0.01, 0.9999)).maximise(sums)


def _renumbered(
    columns: np.ndarray, sums: np.ndarray, law: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Each time's column memberships, under the numbers with which its blocks best fit the law.

    For every order of the columns' clusters, or a sample of many, each row cluster takes its best
    place. The best order is then mended by one assignment.
    """
    size = columns.shape[2]
    if math.factorial(size) <= _ORDERS:
        orders = np.array(list(itertools.permutations(range(size))))
    else:
        orders = np.vstack([np.arange(size), rng.random((_ORDERS, size)).argsort()])
    result = np.empty_like(columns)
    for t in range(len(columns)):
        scores = np.tensordot(sums[:, t][..., orders], law[:, t], ([0, 3], [0, 2]))
        places = scores[:, scores.max(2).sum(0).argmax()].argmax(1)
        order = best_match(np.tensordot(law[:, t, places], sums[:, t], ([0, 1], [0, 1])))
        result[t] = columns[t][:, order]
    return result


@dataclass
class DynamicFitter(Fitter):
    """Memberships are (T, n, K) and (T, d, L); sums are (3, T, K, L), as in `Slices.view`."""

    data: Slices

    def __post_init__(self) -> None:
        n, d, count = self.data.shape
        self._items = count * (n + d)
        self._points: dict[tuple[int, int], tuple[int, Pair]] = {}
        self._separate: dict[Sizes, Pair] = {}
        whole = self._sums((np.ones((count, n, 1)), np.ones((count, d, 1))))
        self._sparsity = Cells.of(whole, np.full(count, 0.5)).sparsity

    def _sums(self, memberships: Pair) -> np.ndarray:
        return memberships[0].swapaxes(1, 2) @ self.data.view(0, memberships[1])

    def _free_weights(self, memberships: Pair) -> Pair:
        """With half an item more in each cluster, so that one can fill again at any time."""
        rows, columns = (normalize(each.sum(1) + 0.5, "l1") for each in memberships)
        return rows, columns

    def _update(
        self, columns: np.ndarray, weights: Pair, law: np.ndarray
    ) -> tuple[Pair, np.ndarray]:
        """The rows given the columns, then the columns; with the new sums."""
        scores = (self.data.view(0, columns) @ law.swapaxes(2, 3)).sum(0)
        rows = self.assign(scores + np.log(weights[0])[:, None])
        view = self.data.view(1, rows)
        columns = self.assign((view @ law).sum(0) + np.log(weights[1])[:, None])
        return (rows, columns), view.swapaxes(2, 3) @ columns

    def _bounds(
        self, memberships: Pair, weights: Pair, sums: np.ndarray, law: np.ndarray
    ) -> np.ndarray:
        """Each time's share of the ELBO, less a constant."""
        total = (sums * law).sum((0, 2, 3))
        for each, share in zip(memberships, weights, strict=True):
            total += (each.sum(1) * np.log(share)).sum(1) + entr(each).sum((1, 2))
        return total

    def _spectral(self, first: int, last: int, sizes: Sizes) -> Pair:
        """Memberships of rows and columns, from their counts added up over some times."""
        rank = max(sizes)
        if self._points.get((first, last), (0,))[0] < rank:
            counts, seed = self.data.summed(first, last).sqrt(), int(self.rng.integers(2**31))
            left, values, right = randomized_svd(counts, rank + 4, random_state=seed)
            self._points[first, last] = rank + 4, (left * values, right.T * values)
        rows, columns = (
            np.eye(size)[kmeans(points[:, :rank], size, self.rng)]
            for points, size in zip(self._points[first, last][1], sizes, strict=True)
        )
        return rows, columns

    def _apart(self, sizes: Sizes) -> Pair:
        """Each time's own spectral clusters, numbered with no regard for the others."""
        if sizes not in self._separate:
            found = (self._spectral(t, t + 1, sizes) for t in range(self.data.shape[2]))
            rows, columns = map(np.stack, zip(*found, strict=True))
            self._separate[sizes] = rows, columns
        return self._separate[sizes]

    def _retried(self, memberships: Pair, law: np.ndarray) -> Pair:
        """Only the rates tie the times together, so each can be stuck in an optimum of its own.

        Every time tries its neighbours' columns, its own under other numbers, and its spectral
        ones, and keeps what is best.
        """
        best, columns = [each.copy() for each in memberships], memberships[1]
        weights, sums = self._free_weights(memberships), self._sums(memberships)
        record, apart = self._bounds(memberships, weights, sums, law), self._apart(law.shape[2:])
        for guess in (
            np.roll(columns, 1, 0),
            np.roll(columns, -1, 0),
            _renumbered(columns, sums, law, self.rng),
            _renumbered(apart[1], self._sums(apart), law, self.rng),
        ):
            weights = np.ones_like(weights[0]), np.ones_like(weights[1])
            for _ in range(_SWEEPS):
                trial, found = self._update(guess, weights, law)
                guess, weights = trial[1], self._free_weights(trial)
            bounds = self._bounds(trial, weights, found, law)
            better, record = bounds > record, np.maximum(bounds, record)
            best[0][better], best[1][better] = trial[0][better], trial[1][better]
        return best[0], best[1]

    def improve(self, start: Start, steps: int, tol: float) -> Fit:
        memberships, history, retried = start.memberships, list[float](), False
        sums = self._sums(memberships)
        cells = Cells.of(sums, start.params["sparsity"])
        while True:
            weights, law = self._free_weights(memberships), cells.law
            history.append(self._bounds(memberships, weights, sums, law).sum() + self.data.constant)
            converged = len(history) > 1 and history[-1] - history[-2] < tol * self._items
            if (converged and retried) or len(history) >= steps:
                break
            if not retried and (converged or len(history) > steps // 3):
                memberships, retried = self._retried(memberships, law), True
                weights = self._free_weights(memberships)
            memberships, sums = self._update(memberships[1], weights, law)
            cells = cells.maximise(sums)
        if fuller := without_empty(memberships):
            return self.improve(Start(fuller, cells._asdict()), steps, tol)
        return self._fit(memberships, weights, cells, history, converged)

    def _fit(
        self, memberships: Pair, weights: Pair, cells: Cells, history: list, converged: bool
    ) -> Fit:
        icl, sizes = self.icl(memberships, cells.sparsity), cells.rate.shape
        params = cells._asdict()
        fit = Fit(memberships, weights, params, sizes, icl, np.array(history), bool(converged))
        return ordered(fit, ["rate"])

    def icl(self, memberships: Pair, sparsity: np.ndarray) -> float:
        """A function of the labels alone: each time's proportions are integrated out."""
        hard, (n, d, count) = (hardened(memberships[0]), hardened(memberships[1])), self.data.shape
        sums = self._sums(hard)
        cells = Cells.of(sums, sparsity).maximise(sums, 200)
        total = (sums * cells.law).sum() + self.data.constant
        for counts in (each.sum(1) for each in hard):
            total += Proportions(self.concentration).count_evidence(counts)
        penalty = cells.rate.size * np.log(self.data.observed) + count * np.log(n * d)
        return float(total - penalty / 2)

    def _from_window(self, sizes: Sizes, first: int, last: int) -> Start:
        """Spectral clusters of the counts over some times; their rates then label the others."""
        count = self.data.shape[2]
        rows, columns = (np.tile(x, (count, 1, 1)) for x in self._spectral(first, last, sizes))
        local = Cells.of(self._sums((rows, columns))[:, first:last], self._sparsity[first:last])
        law = Cells(local.rate, self._sparsity).law
        return Start(self._retried((rows, columns), law), {"sparsity": self._sparsity})

    def starts(self, sizes: Sizes) -> Iterator[Start]:
        count = self.data.shape[2]
        yield self._from_window(sizes, 0, count)
        if max(sizes) > 1:
            for length, first in (1, self._sparsity.argmin()), (-(-count // 5), None):
                first = self.rng.integers(count - length + 1) if first is None else first
                yield self._from_window(sizes, int(first), int(first) + length)

    def features(self, fit: Fit, side: int) -> np.ndarray:
        """The root of an item's rate in each of the other side's clusters, at each time."""
        view, rate = self.data.view(side, fit.memberships[1 - side]), fit.params["rate"]
        own = fit.memberships[side] @ (rate.T if side else rate)
        forced = expit(logit(fit.params["sparsity"])[:, None, None] + own)
        exposure = view[1] + view[0] * (1 - forced)
        roots = np.sqrt((view[2] + own) / (exposure + 1) * exposure.mean((0, 1)))
        return roots.reshape(-1, roots.shape[2])

    def _aligned(self, memberships: Pair, law: np.ndarray) -> Pair:
        """Where the rates cannot tell two numberings apart, keep that of the time before."""
        (rows, columns), sums = (each.copy() for each in memberships), self._sums(memberships)
        margin = np.log(self.data.shape[0] * self.data.shape[1])
        for t in range(1, len(rows)):
            k, l = (best_match(each[t - 1].T @ each[t]) for each in (rows, columns))
            if ((sums[:, t] - sums[:, t][:, k][:, :, l]) * law[:, t]).sum() < margin:
                rows[t], columns[t] = rows[t][:, k], columns[t][:, l]
        return rows, columns

    def finish(self, fit: Fit, times: np.ndarray, width: int, steps: int, tol: float) -> Fit:
        """EM in which the M step trains the networks. `times` run from 0 to 1."""
        cells, history = Cells(**fit.params), list[float]()
        memberships, module = self._aligned(fit.memberships, cells.law), flows.Flows(width)
        sums, weights = self._sums(memberships), self._free_weights(memberships)
        level = logit(np.clip(cells.sparsity.mean(keepdims=True), 0.01, 0.99))
        guess = tuple(x.astype(np.float32) for x in (*(np.log(w.mean(0)) for w in weights), level))
        times, detailed = times.astype(np.float32), np.zeros(3, bool)

        def train(networks: Any, length: int) -> tuple[Any, Curves]:
            counts = tuple(each.sum(1).astype(np.float32) for each in memberships)
            targets = counts, sums.astype(np.float32), cells.rate.astype(np.float32)
            inputs = guess, times, detailed
            networks, logits = flows.train(module, networks, inputs, targets, np.int32(length))
            rows, columns, gate = (np.asarray(x, float) for x in logits)
            sparsity = np.clip(expit(gate[:, 0]), _EDGE, 1 - _EDGE)
            return networks, (softmax(rows, 1) + 1e-300, softmax(columns, 1) + 1e-300, sparsity)

        def height(curves: Curves) -> float:
            law = Cells(cells.rate, curves[2]).law
            return self._bounds(memberships, (curves[0], curves[1]), sums, law).sum()

        # A smooth curve gets detail if it loses, to the free one, over a nat a free value (AIC).
        networks = flows.initial(module, self.rng, (guess, times, detailed))
        free, (networks, curves) = (*weights, cells.sparsity), train(networks, _FIRST_TRAINING)
        losses = [height(free) - height((*free[:i], curves[i], *free[i + 1 :])) for i in range(3)]
        values = len(times) * np.maximum([*np.subtract(fit.sizes, 1), 1], 1)
        if (detailed := np.greater(losses, values)).any():
            networks, curves = train(networks, _FIRST_TRAINING)
        while True:
            weights, cells = (curves[0], curves[1]), Cells(cells.rate, curves[2])
            cells = cells.maximise(sums, held=True)
            bound = self._bounds(memberships, weights, sums, cells.law).sum()
            history.append(bound + self.data.constant)
            converged = len(history) > 1 and history[-1] - history[-2] < tol * self._items
            if converged or len(history) >= steps:
                break
            memberships, sums = self._update(memberships[1], weights, cells.law)
            trained = train(networks, _TRAINING)
            if height(trained[1]) >= height(curves):  # Adam does not promise a gain
                networks, curves = trained
        if fuller := without_empty(memberships):
            smaller = Cells.of(self._sums(fuller), cells.sparsity)._asdict()
            fit = replace(fit, memberships=fuller, params=smaller, sizes=smaller["rate"].shape)
            return self.finish(fit, times, width, steps, tol)
        return self._fit(memberships, weights, cells, history, converged)
