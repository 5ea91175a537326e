"""Every experiment by name: how its stream is cut, and which methods run on it."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from benchmarks.papers import datasets, synthetic
from benchmarks.papers.driving import accuracies
from benchmarks.papers.streams import Stream, doubly_streaming, three_stages
from trainer.interface import Options
from trainer.methods import create

TABLE_2 = ("fobos", "olsf", "fesl", "old3s-one-pass", "old-linear", "old-fd", "old3s", "old3s-l")
TABLE_6 = ("old3s", "old3s-l")
TABLE_4 = ("fesl", "fesl-sw", "fesl-ff", "tsiw", "edm", "old3s-l")
#: The pairwise method with the paper's six layers hedged, and with each number of layers fixed.
DEPTHS = {"hedged-6": {"depth": 6}, **{f"fixed-{depth}": {"depth": depth, "hedged": False} for depth in range(1, 7)}}

PAIRS = ("en-fr", "en-it", "en-sp", "fr-it", "fr-sp")
TRIPLES = ("en-fr-it", "en-it-sp", "en-sp-fr")
EDM_PAIRS = ("en-fr", "fr-sp", "gr-it", "it-gr")
GAS_BATCHES = ((1, 2), (2, 3), (6, 8), (8, 9))
PROTOCOLS = {"repeat": True, "once": False}
REUTERS_OVERLAP = 176  # of 1,200 documents; the paper has 2,758 of 18,758
FASHION_OVERLAP = 6000


class Experiment(NamedTuple):
    stream: Callable[[Path, int], Stream]  # from the data folder and a seed
    methods: Sequence[str]
    measure: Callable[[Any, Stream], dict[str, Any]] = accuracies
    seed_factor: int = 1  # a noisy and cheap one takes this many times the seeds


def tabular(name: str, spaces: int, repeat: bool, data: Path, seed: int) -> Stream:
    views, truth = datasets.tabular(data, name, seed, spaces)
    return doubly_streaming(views, truth, np.arange(len(truth)), datasets.TABLES[name][1], repeat)


def fashion(spaces: int, repeat: bool, data: Path, seed: int) -> Stream:
    views, truths = zip(*(datasets.fashion(data, changes) for changes in range(spaces)), strict=True)
    order = np.random.default_rng(seed).permutation(len(truths[0]))
    return doubly_streaming(views, truths[0], order, FASHION_OVERLAP, repeat)


def reuters(languages: str, repeat: bool, data: Path, seed: int) -> Stream:
    views, truths = zip(*(datasets.reuters(data, language) for language in languages.split("-")), strict=True)
    order = np.random.default_rng(seed).permutation(len(truths[0]))
    return doubly_streaming([views[0], *map(expit, views[1:])], truths[0], order, REUTERS_OVERLAP, repeat)


def reuters_stages(languages: str, shift: bool, data: Path, seed: int) -> Stream:
    """With `shift` each class comes at a rate of its own, from 1 to 4, so the shares differ from stage to stage."""
    views, truths = zip(*(datasets.reuters(data, language) for language in languages.split("-")), strict=True)
    random, truth = np.random.default_rng(seed), truths[0]
    rates = random.permutation(np.geomspace(1, 4 if shift else 1, truth.max() + 1))
    return three_stages(views, truth, random.exponential(1 / rates[truth]).argsort(), previous=480, evolving=240)


def gas(batches: tuple[int, int] | None, data: Path, seed: int, old: Sequence[int] = range(8)) -> Stream:
    """Half of the sensors give way to the rest: between two batches, or early in the whole drifting stream."""
    values, truth, batch = datasets.gas(data)
    views = [side.reshape(len(values), -1) for side in (values[:, old], np.delete(values, old, axis=1))]
    random = np.random.default_rng(seed)
    parts = [random.permutation(np.flatnonzero(batch == number)) for number in batches or np.unique(batch)]
    if batches is None:
        return three_stages(views, truth, np.concatenate(parts), previous=1500, evolving=400, transductive=False)
    tail, head = (len(part) // 5 for part in parts)
    return three_stages(views, truth, np.concatenate(parts), len(parts[0]) - tail, tail + head)


def _synthetic(name: str, reading: str, data: Path, seed: int) -> Stream:
    return synthetic.task(name, reading, seed)


def _experiments() -> Iterator[tuple[str, Experiment]]:
    for protocol, repeat in PROTOCOLS.items():
        yield f"fashion-{protocol}", Experiment(partial(fashion, 2, repeat), (*TABLE_2, *DEPTHS))
        yield f"fashion3-{protocol}", Experiment(partial(fashion, 3, repeat), TABLE_6)
        yield f"adult-{protocol}", Experiment(partial(tabular, "adult", 2, repeat), TABLE_2)
        yield f"magic04-{protocol}", Experiment(partial(tabular, "magic04", 2, repeat), (*TABLE_2, *DEPTHS))
        yield f"magic04x4-{protocol}", Experiment(partial(tabular, "magic04", 4, repeat), TABLE_6)
        for languages in (*PAIRS, *TRIPLES):
            methods = TABLE_2 if languages in PAIRS else TABLE_6
            yield f"reuters-{languages}-{protocol}", Experiment(partial(reuters, languages, repeat), methods)
    for languages in EDM_PAIRS:
        yield f"stages-{languages}", Experiment(partial(reuters_stages, languages, False), TABLE_4)
        yield f"stages-{languages}-shift", Experiment(partial(reuters_stages, languages, True), TABLE_4)
    for batches in GAS_BATCHES:
        yield "gas-{}-{}".format(*batches), Experiment(partial(gas, batches), TABLE_4)
    yield "gas-stream", Experiment(partial(gas, None), TABLE_4)
    for reading in synthetic.READINGS:
        for name in synthetic.TASKS:
            stream = partial(_synthetic, name, reading)
            yield f"synthetic-{reading}-{name}", Experiment(stream, ("edm",), synthetic.discrepancies, seed_factor=4)


EXPERIMENTS = dict(_experiments())


class Run(NamedTuple):
    experiment: str
    method: str
    seed: int


def perform(run: Run, data: Path, device: Any) -> dict[str, Any]:
    experiment, options = EXPERIMENTS[run.experiment], Options(seed=run.seed, device=device)
    stream = experiment.stream(data, run.seed)
    learner = create("old3s", options, **DEPTHS[run.method]) if run.method in DEPTHS else create(run.method, options)
    started = time.process_time()
    measures = experiment.measure(learner, stream)
    return {"seconds": round(time.process_time() - started, 1), "device": learner.report()["device"], **measures}


def attempt(run: Run, data: Path, device: str) -> tuple[Run, dict[str, Any] | str]:
    """The measures, or else what went wrong."""
    try:
        return run, perform(run, data, device)
    except Exception:  # one failed run must not cost the others
        return run, traceback.format_exc()
