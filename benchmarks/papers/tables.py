"""Markdown tables from stored results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from benchmarks.papers import published, synthetic
from benchmarks.papers.driving import WINDOW
from benchmarks.papers.experiments import (
    DEPTHS,
    EDM_PAIRS,
    GAS_BATCHES,
    PAIRS,
    PROTOCOLS,
    TABLE_2,
    TABLE_4,
    TABLE_6,
    TRIPLES,
)
from benchmarks.papers.results import Result, Results

DATA_SETS = ("magic04", "adult", "fashion", *(f"reuters-{pair}" for pair in PAIRS))
MISSING = "not run"
SUPERSCRIPT = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
USUAL_SEEDS = 5


def accuracy(run: Result) -> float:
    return 1 - run["errors"] / run["frames"]


def regrets(results: Results, experiment: str, method: str) -> list[float]:
    """ACR for each seed: the best window of any method on that seed's stream, less this method's mean.

    A seed counts once the default has run on it. Among the linear methods alone the best window would be too low.
    """
    rivals = [run for name in TABLE_2 for run in results.of(experiment, name)]
    return [
        max(max(rival["windows"]) for rival in rivals if rival["seed"] == run["seed"]) / WINDOW - accuracy(run)
        for run in results.of(experiment, method)
        if results.has(experiment, "old3s-l", run["seed"])
    ]


def _mean(values: Sequence[float], digits: int = 3, spread: bool = True) -> str:
    """With the standard deviation, and the number of seeds where it is under five."""
    if not len(values):
        return MISSING
    text = f"{np.mean(values):.{digits}f}"
    if spread and len(values) > 1:
        text += f" ±{np.std(values, ddof=1):.{digits}f}".replace("±0.", "±.")
    return text + (f" ⁽{len(values)}⁾".translate(SUPERSCRIPT) if len(values) < USUAL_SEEDS else "")


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def _ranked(columns: Sequence[Sequence[float]], best: Callable[..., float] = max) -> list[str]:
    means = [round(float(np.mean(values)), 3) if values else None for values in columns]
    top = best((mean for mean in means if mean is not None), default=np.nan)
    return [f"**{_mean(v)}**" if mean == top else _mean(v) for v, mean in zip(columns, means, strict=True)]


def _accuracies(results: Results, experiment: str, methods: Iterable[str]) -> list[str]:
    return _ranked([[*map(accuracy, results.of(experiment, method))] for method in methods])


def _paper(figures: dict[str, float], methods: Iterable[str]) -> list[str]:
    return [f"*{figures[method]:.3f}*" if method in figures else "" for method in methods]


def headline(results: Results) -> str:
    rows = []
    for name, saved in published.SAVED_ACCURACY.items():
        rows.append([name, "*paper*", f"*{saved:.3f}*", "", f"*{published.ACR[name]['old3s']:.3f}*"])
        for protocol in PROTOCOLS:
            runs = results.of(f"{name}-{protocol}", "old3s-l")
            shared = regrets(results, f"{name}-{protocol}", "old3s-l")
            own = [max(run["windows"]) / WINDOW - accuracy(run) for run in runs]
            rows.append(["", protocol, _mean([*map(accuracy, runs)]), _mean(shared), _mean(own)])
    return _markdown(["data", "rows", "accuracy", "ACR, shared best window", "ACR, own best window"], rows)


def acr(results: Results) -> str:
    rows = []
    for name in DATA_SETS:
        rows.append([name, "*paper*", *_paper(published.ACR[name], TABLE_2)])
        for protocol in PROTOCOLS:
            rows.append(["", protocol, *_ranked([regrets(results, f"{name}-{protocol}", m) for m in TABLE_2], min)])
    return _markdown(["data", "rows", *TABLE_2], rows)


def oca(results: Results) -> str:
    rows = [
        [name if repeat else "", protocol, *_accuracies(results, f"{name}-{protocol}", TABLE_2)]
        for name in DATA_SETS
        for protocol, repeat in PROTOCOLS.items()
    ]
    return _markdown(["data", "rows", *TABLE_2], rows)


def around_swap(results: Results) -> str:
    methods, rows = ("fobos", "old3s-one-pass", "old3s", "old3s-l"), []
    for name, figures in published.AROUND_SWAP.items():
        rows.append(
            [name, "*paper*", *("*{:.3f} → {:.3f}*".format(*figures[m]) if m in figures else "" for m in methods)]
        )
        for protocol in PROTOCOLS:
            cells = [
                f"{np.mean([r['before'] for r in runs]):.3f} → {_mean([r['after'] for r in runs], spread=False)}"
                if (runs := results.of(f"{name}-{protocol}", method))
                else MISSING
                for method in methods
            ]
            rows.append(["", protocol, *cells])
    return _markdown(["data", "rows", *methods], rows)


def lifelong(results: Results) -> str:
    rows = []
    for name in (*(f"reuters-{triple}" for triple in TRIPLES), "fashion3", "magic04x4"):
        if name in published.ERRORS:
            pairwise, kept = published.ERRORS[name].values()
            rows.append([name, "*paper*", "", f"*{pairwise}*", f"*{kept}*", f"*{100 * (1 - kept / pairwise):.1f}*"])
        for protocol, repeat in PROTOCOLS.items():
            runs = [results.of(f"{name}-{protocol}", method) for method in TABLE_6]
            errors = [{run["seed"]: run["errors"] for run in each} for each in runs]
            saved = [100 * (1 - errors[1][seed] / count) for seed, count in errors[0].items() if seed in errors[1]]
            title, frames = (
                name if repeat and name not in published.ERRORS else "",
                runs[0][0]["frames"] if runs[0] else "",
            )
            rows.append([title, protocol, str(frames), *(_mean([*e.values()], 0) for e in errors), _mean(saved, 1)])
    return _markdown(["data", "rows", "frames", "errors, old3s", "errors, old3s-l", "fewer errors, %"], rows)


def depths(results: Results) -> str:
    rows = [
        [name if repeat else "", protocol, *_accuracies(results, f"{name}-{protocol}", DEPTHS)]
        for name in ("magic04", "fashion")
        for protocol, repeat in PROTOCOLS.items()
    ]
    return _markdown(["data", "rows", *DEPTHS], rows)


def stages(results: Results) -> str:
    rows = []
    for pair in EDM_PAIRS:
        rows.append([pair, "*paper*", *_paper(published.STAGES[pair], TABLE_4)])
        rows.append(["", "even", *_accuracies(results, f"stages-{pair}", TABLE_4)])
        rows.append(["", "shifted", *_accuracies(results, f"stages-{pair}-shift", TABLE_4)])
    return _markdown(["languages", "classes", *TABLE_4], rows)


def gas(results: Results) -> str:
    names = {f"batch {old} to {new}": f"gas-{old}-{new}" for old, new in GAS_BATCHES} | {"whole stream": "gas-stream"}
    return _markdown(["cut", *TABLE_4], [[title, *_accuracies(results, n, TABLE_4)] for title, n in names.items()])


def discrepancies(results: Results) -> str:
    titles = {
        "mapping": "FESL's mapping error",
        "labelled": "evolving discrepancy, true labels",
        "unlabelled": "evolving discrepancy, no labels",
        "accuracy": "EDM's accuracy",
    }
    rows = []
    for reading in synthetic.READINGS:
        tasks = [results.of(f"synthetic-{reading}-{name}", "edm") for name in synthetic.TASKS]
        for key, title in titles.items():
            values = [[run[key] for run in runs] for runs in tasks]
            least = [a < min(rest) for a, *rest in zip(*values, strict=False)]
            wins = "" if key == "accuracy" else f"{sum(least)} of {len(least)}"
            rows.append([reading if key == "mapping" else "", title, *(_mean(v, 2) for v in values), wins])
    return _markdown(["evolving points", "measure", "task a", "task b", "task c", "seeds with a least"], rows)


TABLES = {f.__name__: f for f in (headline, acr, oca, around_swap, lifelong, depths, stages, gas, discrepancies)}
