"""Pairs of random processes with a known difference, for testing validation methods."""

from dataclasses import dataclass, replace

import numpy as np

from bayesval import size_limits
from bayesval.arguments import require_at_least, require_count
from bayesval.data.curves import CurveDraws
from bayesval.errors import InputError
from bayesval.studies.truth import KnownProcess, Process, get_true_curves

DISCREPANCIES = ("bias", "phase", "amplitude", "spread", "noise")

type _TrueCurves = tuple[np.ndarray, np.ndarray | float, np.ndarray | float]  # mean, spread, noise


@dataclass(frozen=True, eq=False)
class Scenario:
    """A system and a simulation of it, as two random processes from which runs can be drawn.

    Parameters
    ----------
    time : ndarray
        The times at which both are recorded.
    reference, simulation : callable
        ``process(time, runs, rng)`` draws ``runs`` independent runs, shaped (run, time), with a
        NumPy generator. Wrap it in `KnownProcess` to state its true curves.
    description : str, optional
        The difference between the two processes.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesval import studies
    >>> def system(time, runs, rng):
    ...     return np.exp(-rng.normal(1, 0.1, (runs, 1)) * time)
    >>> decay = studies.Scenario(np.linspace(0, 3, 50), system, lambda *args: 1.1 * system(*args))
    >>> reference, simulation = decay.draw(3, 30)
    >>> reference.shape, simulation.shape
    ((3, 50), (30, 50))
    """

    time: np.ndarray
    reference: Process
    simulation: Process
    description: str = ""

    def draw(
        self, n_reference: int, n_simulation: int | None = None, *, random_seed: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw runs of both sides.

        Parameters
        ----------
        n_reference : int
            The number of reference runs.
        n_simulation : int, optional
            The number of simulated runs. By default, ``n_reference``.
        random_seed : int, default 0
            The seed.

        Returns
        -------
        reference, simulation : ndarray
            Each shaped (run, time).
        """
        n_simulation = n_reference if n_simulation is None else n_simulation
        require_count("n_reference", n_reference, 1, size_limits.RUNS)
        require_count("n_simulation", n_simulation, 1, size_limits.RUNS)
        require_count("random_seed", random_seed, 0)
        value_count = (n_reference + n_simulation) * len(self.time)
        size_limits.require_at_most(
            size_limits.VALUES, value_count, "runs × times", "draw fewer runs"
        )
        reference_rng, simulation_rng = np.random.default_rng(random_seed).spawn(2)
        return (
            self.reference(self.time, n_reference, reference_rng),
            self.simulation(self.time, n_simulation, simulation_rng),
        )

    def truth(self) -> tuple[CurveDraws, CurveDraws]:
        """The reference's and the simulation's true ``mean``, ``spread`` and ``noise``, by time.

        They are exact for the built-in processes, as stated for a `KnownProcess`, and otherwise
        estimated from 40,000 runs.
        """
        time = np.asarray(self.time, float)
        return get_true_curves(self.reference, time), get_true_curves(self.simulation, time)

    def deterministic(self) -> Scenario:
        """Return a copy in which every simulated run is the simulation's true mean curve."""
        mean = get_true_curves(self.simulation, np.asarray(self.time, float)).mean
        simulation = KnownProcess(
            lambda time, runs, rng: np.tile(mean, (runs, 1)), mean=mean, spread=0, noise=0
        )
        return replace(self, simulation=simulation)


def sine(setting: int = 1) -> Scenario:
    r"""The sine example of Yang et al. (2026).

    Parameters
    ----------
    setting : {1, 2, 3}, default 1
        With 1, the processes are equal. 2 raises the variance of the simulation's :math:`a` to
        0.5, and 3 raises that of the reference's :math:`b` to 0.5.

    Returns
    -------
    Scenario
        With 100 times from 0 to 19. Their number is our choice.

    Notes
    -----
    .. math:: y = 1 + a \sin(0.2 \pi x) + b

    Each run draws :math:`a` and :math:`b` from a normal distribution with mean 1 and variance 0.25.

    References
    ----------
    Yang, Ma, Zhang, Li and Yang (2026). GPR-based model validation method for small samples.
    *Journal of Systems Engineering and Electronics* 37(3), 867–877. Section 4.1.

    Examples
    --------
    >>> from bayesval import studies
    >>> reference, simulation = studies.sine(2).draw(5)
    >>> reference.shape
    (5, 100)
    """
    if setting not in (1, 2, 3):
        raise InputError(f"setting must be 1, 2 or 3, not {setting!r}")
    return Scenario(
        np.linspace(0, 19, 100),
        _Sine(amplitude_variance=0.25, offset_variance=0.5 if setting == 3 else 0.25),
        _Sine(amplitude_variance=0.5 if setting == 2 else 0.25, offset_variance=0.25),
        f"The sine example of Yang et al. (2026), setting {setting}",
    )


def force_load(error: float = 0.03) -> Scenario:
    """A stand-in for the force example of Yang et al. (2026), whose model is not public.

    A steel rod carries an axial force with a period of 0.5 s. The force is computed, in kN, from
    two strain gauges. The period, the times and the sizes of the errors are the paper's. The rod
    and the force are ours, so scores cannot be compared with the paper's.

    Parameters
    ----------
    error : float, default 0.03
        The standard deviation of the simulation's strain readings, relative to each reading.
        The reference has 0.01. So has the paper's model S1, and its model S2 has 0.03. Errors are
        independent from one reading to the next.

    Returns
    -------
    Scenario
        With 100 times from 1.01 s to 2 s.

    References
    ----------
    Yang, Ma, Zhang, Li and Yang (2026). GPR-based model validation method for small samples.
    *Journal of Systems Engineering and Electronics* 37(3), 867–877.

    Examples
    --------
    >>> from bayesval import studies
    >>> reference, simulation = studies.force_load(error=0.03).truth()
    >>> round(float(simulation.noise[0] / reference.noise[0]), 1)
    3.0
    """
    require_at_least("error", error, 0)
    return Scenario(
        np.arange(101, 201) / 100,
        _IdentifiedForce(error=0.01),
        _IdentifiedForce(error=error),
        f"Stand-in for a force identified from strains: {100 * error:g}% error against 1%",
    )


def discrepancy(kind: str, size: float = 1.0) -> Scenario:
    r"""An oscillation whose simulation has one kind of error, of a chosen size.

    Parameters
    ----------
    kind : {"bias", "phase", "amplitude", "spread", "noise"}
        The first three move the mean of :math:`b`, :math:`\varphi` or :math:`a` by ``size``
        standard deviations. "spread" multiplies those three standard deviations by 1 + ``size``,
        and "noise" multiplies that of :math:`e`.
    size : float, default 1
        The size of the error. With 0, the simulation is the same process as the reference.

    Returns
    -------
    Scenario
        With 100 times over two periods.

    Notes
    -----
    .. math:: y = a \sin(2 \pi t + \varphi) + b + e

    Each reference run draws :math:`a`, :math:`\varphi` and :math:`b` from normal distributions with
    means 1, 0 and 2, and standard deviation 0.1. The noise :math:`e` is independent from one time
    to the next, with standard deviation 0.05.

    Examples
    --------
    >>> from bayesval import studies
    >>> reference, simulation = studies.discrepancy("bias", 2).truth()
    >>> round(float(simulation.mean[0] - reference.mean[0]), 2)
    0.2
    """
    if kind not in DISCREPANCIES:
        raise InputError(f"kind must be one of {', '.join(DISCREPANCIES)}, not {kind!r}")
    require_at_least("size", size, 0)
    reference = _Oscillation()
    sd = reference.noise if kind == "noise" else reference.spread
    simulation = replace(reference, **{kind: getattr(reference, kind) + size * sd})
    return Scenario(
        np.arange(100) / 50, reference, simulation, f"A discrepancy in {kind} of size {size:g}"
    )


@dataclass(frozen=True)
class _Sine:
    amplitude_variance: float
    offset_variance: float

    def __call__(self, time: np.ndarray, runs: int, rng: np.random.Generator) -> np.ndarray:
        amplitude = rng.normal(1, np.sqrt(self.amplitude_variance), (runs, 1))
        offset = rng.normal(1, np.sqrt(self.offset_variance), (runs, 1))
        return np.asarray(1 + amplitude * np.sin(0.2 * np.pi * time) + offset)

    def truth(self, time: np.ndarray) -> _TrueCurves:
        wave = np.sin(0.2 * np.pi * time)
        return 2 + wave, np.sqrt(self.amplitude_variance * wave**2 + self.offset_variance), 0


@dataclass(frozen=True)
class _IdentifiedForce:
    error: float

    def __call__(self, time: np.ndarray, runs: int, rng: np.random.Generator) -> np.ndarray:
        stiffness = 210e6 * 1e-4  # E·A in kN: steel, 1 cm²
        strain = self.truth(time)[0] / stiffness
        # Gauges on opposite faces: their mean cancels bending.
        readings = strain * rng.normal(1, self.error, (runs, 2, len(time)))
        return np.asarray(stiffness * readings.mean(axis=1))

    def truth(self, time: np.ndarray) -> _TrueCurves:
        angle = 2 * np.pi * time / 0.5
        force = 10 + 4 * np.sin(angle) + 1.5 * np.sin(2 * angle + 1)
        return force, 0, force * self.error / np.sqrt(2)


@dataclass(frozen=True)
class _Oscillation:
    bias: float = 2.0
    phase: float = 0.0
    amplitude: float = 1.0
    spread: float = 0.1
    noise: float = 0.05

    def __call__(self, time: np.ndarray, runs: int, rng: np.random.Generator) -> np.ndarray:
        amplitude, phase, offset = (
            rng.normal(mean, self.spread, (runs, 1))
            for mean in (self.amplitude, self.phase, self.bias)
        )
        noise = rng.normal(0, self.noise, (runs, len(time)))
        return np.asarray(amplitude * np.sin(2 * np.pi * time + phase) + offset + noise)

    def truth(self, time: np.ndarray) -> _TrueCurves:
        # For a normal φ of variance v, the mean of exp(ikφ) shrinks by exp(−k²v/2).
        angle, variance = 2 * np.pi * time + self.phase, self.spread**2
        wave = self.amplitude * np.exp(-variance / 2) * np.sin(angle)
        mean_square = (
            (self.amplitude**2 + variance) * (1 - np.exp(-2 * variance) * np.cos(2 * angle)) / 2
        )
        return wave + self.bias, np.sqrt(mean_square - wave**2 + variance), self.noise
