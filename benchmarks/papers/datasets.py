"""The public data sets, each as views of the same rows in several feature spaces."""

from __future__ import annotations

import gzip
import math
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
import scipy.ndimage
import scipy.sparse
from scipy.special import expit

FASHION_PACKAGE = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
TABLES = {"magic04": ("magic04.data.xz", 1919), "adult": ("adult.data.xz", 3559)}  # each with the paper's overlap
LANGUAGES = ("en", "fr", "gr", "it", "sp")  # the sample names only the first two; the rest follow the corpus's order
COMPONENTS = 72  # for 1,200 documents, as the EDM paper has 1,131 for 18,758
#: From each space of images to the next: shear, rotation in degrees, and the exponent of the intensity.
CHANGES = ((0.3, 30.0, 0.5), (-0.2, 45.0, 3.0))


@cache
def _table(data: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(data / TABLES[name][0], header=None, skipinitialspace=True)


def tabular(data: Path, name: str, seed: int, spaces: int = 2) -> tuple[list[np.ndarray], np.ndarray]:
    """Shuffled and standardised rows. Each later space is sigmoid(W'x) of the one before, with a Gaussian W."""
    random, table = np.random.default_rng(seed), _table(data, name).sample(frac=1, random_state=seed)
    table = table.apply(lambda c: c if pd.api.types.is_numeric_dtype(c) else c.astype("category").cat.codes)
    truth = table.pop(table.columns[-1]).to_numpy(np.int64)
    views = [_standardised(table.to_numpy(float))]
    for _ in range(1, spaces):
        views.append(expit(_standardised(views[-1]) @ random.standard_normal((views[-1].shape[1], 30))))
    return views, truth


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0, ddof=1)


@cache
def reuters(data: Path, language: str) -> tuple[np.ndarray, np.ndarray]:
    """Leading principal components of the documents' unit-length TF-IDF vectors, on a common scale of about 1."""
    sample = scipy.io.loadmat(data / "Reuters-1200.mat")
    words = sample["X"][LANGUAGES.index(language), 0].astype(np.float32)
    words /= np.linalg.norm(words, axis=1, keepdims=True).clip(1e-9)
    words -= words.mean(axis=0)
    energies, directions = (part[..., ::-1] for part in np.linalg.eigh(words @ words.T))
    components = directions[:, :COMPONENTS] * np.sqrt(energies[:COMPONENTS])
    components *= np.sign(components[0])  # which linear algebra libraries leave open
    return components / components.std(), sample["y"].ravel().astype(np.int64) - 1


def _idx(data: Path, name: str, header: int) -> np.ndarray:
    path = data / name if (data / name).exists() else FASHION_PACKAGE / name
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)


@cache
def fashion(data: Path, changes: int, part: str = "train") -> tuple[np.ndarray, np.ndarray]:
    """The images after some of `CHANGES`, in 256 levels."""
    if not changes:
        images = _idx(data, f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
        return images, _idx(data, f"{part}-labels-idx1-ubyte.gz", 8).astype(np.int64)
    images, truth = fashion(data, changes - 1, part)
    return changed(images, *CHANGES[changes - 1]), truth


def changed(images: np.ndarray, shear: float, degrees: float, exponent: float) -> np.ndarray:
    """Sheared and rotated about the centre, with each intensity v from 0 to 1 then turned into v ** exponent."""
    side, cosine, sine = images.shape[1], math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    inverse = np.linalg.inv(np.array([[cosine, -sine], [sine, cosine]]) @ np.array([[1, 0], [shear, 1]]))
    offset = (np.eye(2) - inverse).sum(axis=1) * (side - 1) / 2
    pixels = np.eye(side * side, dtype=np.float32).reshape(-1, side, side)
    moved = [scipy.ndimage.affine_transform(pixel, inverse, offset, order=1).ravel() for pixel in pixels]
    warp = scipy.sparse.csc_array(np.array(moved))
    levels = np.rint(255 * np.linspace(0, 1, 256) ** exponent).astype(np.uint8)
    parts = np.array_split(images.reshape(len(images), -1), len(images) // 500 + 1)
    return np.vstack([levels[np.rint(part @ warp).astype(np.uint8)] for part in parts]).reshape(images.shape)


@cache
def gas(data: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features as rows x 16 sensors x 8, the gas, and the number of the batch."""
    with tarfile.open(data / "gas_drift.tar.xz") as archive:
        texts = {member.name: archive.extractfile(member).read().decode() for member in archive if member.isfile()}
    rows = [(name, line.split()) for name in sorted(texts) for line in texts[name].splitlines()]
    values = np.array([[float(cell.partition(":")[2]) for cell in cells[1:]] for _, cells in rows])
    batches = np.array([int("".join(filter(str.isdigit, Path(name).stem))) for name, _ in rows])
    return values.reshape(-1, 16, 8), np.array([int(cells[0]) - 1 for _, cells in rows]), batches
