"""From curves with gaps to their coefficients on a basis."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

BASES = ("fourier", "spline")
_SAMPLE, _ROUNDS = 2000, 15  # curves and EM iterations for the law that fills gaps
_CHUNK = 2**12  # curves at a time


def as_times(times: Any, count: int) -> np.ndarray:
    """Numbers or dates, one for each step, as they were given."""
    times = np.arange(count) if times is None else np.asarray(times)
    if times.shape != (count,) or times.dtype.kind not in "iufM":
        raise ValueError(
            f"`times` must be {count} numbers or datetime64 dates, one for each step; got "
            f"{times.dtype} of shape {times.shape}."
        )
    if not (np.isfinite(times).all() and (times[1:] > times[:-1]).all()):
        raise ValueError("`times` must be finite and increasing.")
    return times


def unit_times(times: np.ndarray) -> np.ndarray:
    """From 0 to 1."""
    return (times - times[0]) / (times[-1] - times[0])


def make_basis(kind: str, size: int, times: np.ndarray) -> np.ndarray:
    """(T, size), with orthogonal columns of mean square 1: white noise stays spherical."""
    count = len(times)
    if count < max(size, 2):
        raise ValueError(f"`n_basis` is {size}, but a curve has only {count} point(s).")
    at, number = unit_times(times), np.arange(size)
    if kind == "fourier":
        angles = 2 * np.pi * np.outer(at * (count - 1) / count, (number + 1) // 2)
        design = np.where(number % 2, np.sin(angles), np.cos(angles))
    else:
        degree = min(3, size - 1)
        inner = np.quantile(at, np.linspace(0, 1, size - degree + 1))
        design = BSpline.design_matrix(at, np.pad(inner, degree, "edge"), degree).toarray()
    basis, triangle = np.linalg.qr(design)
    if np.abs(np.diag(triangle)).min() < 1e-8:
        raise ValueError(f"These times cannot tell {size} basis functions apart: lower `n_basis`.")
    return basis * np.sign(np.diag(triangle)) * np.sqrt(count)


@dataclass(frozen=True, eq=False)
class Smoother:
    """A basis, and one normal law for all the curves' coefficients, by which gaps are filled.

    Least squares on the observed points alone would swing without bound across a long gap.
    """

    basis: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    noise: float

    @classmethod
    def learn(cls, basis: np.ndarray, curves: np.ndarray) -> "Smoother":
        """By EM, on evenly spaced ones among the curves that have enough points."""
        count, size = basis.shape
        usable = np.flatnonzero(_enough(curves, size))
        if not len(usable):
            raise ValueError(f"No curve has the {size} points that `n_basis` asks for: lower it.")
        sample = curves.reshape(-1, count)[usable[:: -(-len(usable) // _SAMPLE)]].astype(float)
        seen, spread = ~np.isnan(sample), float(np.nanvar(sample)) or 1.0
        distribution = cls(
            basis, np.nanmean(sample) * basis.mean(0), spread * np.eye(size), spread / 10
        )
        for _ in range(_ROUNDS):
            centres, doubt, gram = distribution._posterior(sample)
            mean, misfit = centres.mean(0), np.nansum((sample - centres @ basis.T) ** 2)
            covariance = (centres - mean).T @ (centres - mean) / len(sample) + doubt.mean(0)
            noise = (misfit + (doubt * gram).sum()) / seen.sum()
            distribution = cls(basis, mean, covariance, float(max(noise, 1e-8 * spread)))
        return distribution

    def _posterior(self, curves: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean and covariance of each curve's coefficients, and its points' Gram matrix."""
        gram = np.tensordot(~np.isnan(curves), self.basis[:, :, None] * self.basis[:, None], 1)
        system = self.covariance @ gram + self.noise * np.eye(len(self.mean))
        gain = np.linalg.solve(system, self.covariance[None])
        pull = np.nan_to_num(curves - self.basis @ self.mean) @ self.basis
        return self.mean + (gain @ pull[..., None])[..., 0], self.noise * gain, gram

    def coefficients(self, curves: np.ndarray) -> np.ndarray:
        """Least squares on the filled curves; NaN for one with fewer points than coefficients."""
        count, size = self.basis.shape
        if curves.shape[-1:] != (count,):
            raise ValueError(f"Curves must have the fit's {count} points; got {curves.shape}.")
        flat = curves.reshape(-1, count)
        found = flat @ self.basis / count
        gapped = np.flatnonzero(np.isnan(found[:, 0]) & _enough(flat, size))
        for start in range(0, len(gapped), _CHUNK):
            chunk = flat[at := gapped[start : start + _CHUNK]]
            filled = np.where(np.isnan(chunk), self._posterior(chunk)[0] @ self.basis.T, chunk)
            found[at] = filled @ self.basis / count
        return found.reshape(*curves.shape[:-1], size)


def _enough(curves: np.ndarray, size: int) -> np.ndarray:
    return (~np.isnan(curves)).sum(-1) >= size
