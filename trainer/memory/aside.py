"""Columns that a declaration has dropped, kept in case a later one brings them back."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from trainer.layout import Bools, Layout, rearranged, shared
from trainer.memory.store import KEPT_FRAMES, NO_LABEL, VALUES_PER_FRAME, FrameRows, Memory
from trainer.saving import Unsaved

MOST_PIECES = 16
MOST_VALUES = KEPT_FRAMES * VALUES_PER_FRAME  # in all but the newest piece


@dataclass
class _Piece:
    """What one declaration dropped."""

    features: list[str]
    rows: FrameRows  # `real` and `carried` are by column here. `taught` lacks the classes that were declared later.

    def only(self, columns: Bools) -> _Piece:
        by_column = {key: getattr(self.rows, key)[:, columns] for key in ("values", "real", "carried")}
        rows = replace(self.rows, **by_column)
        features = [feature for feature, wanted in zip(self.features, columns, strict=True) if wanted]
        return _Piece(features, rows[~np.isnan(rows.values).all(axis=1)])


@dataclass
class SetAside:
    """The dropped columns of the kept frames. Nothing trains on them or thins them, but labels still reach them.

    When there are too many, the oldest piece goes first.
    """

    _memory: Unsaved[Memory]
    _pieces: list[_Piece] = field(default_factory=list)

    def change_layout(self, layout: Layout) -> bool:
        """Give the memory a layout with no fewer sensors. True if columns came back."""
        memory, wanted = self._memory, set(layout.features)
        if not wanted.issuperset(memory.layout.features):
            self._put_aside(np.array([feature not in wanted for feature in memory.layout.features]))
        evicted = memory.evicted.copy()
        memory.change_layout(layout)
        memory.evicted = evicted  # frames that have no other columns are here, and not gone
        back = [np.array([feature in wanted for feature in piece.features]) for piece in self._pieces]
        pairs = list(zip(self._pieces, back, strict=True))
        for piece, columns in pairs:
            if columns.any():
                self._bring_back(piece.only(columns))
        self._pieces = [
            piece.only(~columns) if columns.any() else piece for piece, columns in pairs if not columns.all()
        ]
        return any(columns.any() for columns in back)

    def _put_aside(self, columns: Bools) -> None:
        memory = self._memory
        rows = memory.kept
        for ring in (memory.recent, memory.spare):  # a late label may still want these
            rows += memory.rows(ring, np.flatnonzero((ring.serial >= 0) & ~np.isin(ring.serial, rows.serial)))
        real, carried = (each[:, memory.layout.owner] & ~np.isnan(rows.values) for each in (rows.real, rows.carried))
        piece = _Piece(memory.layout.features, replace(rows, real=real, carried=carried))
        piece = piece.only(columns & real.any(axis=0))
        if not piece.features:
            return  # such as a mistyped channel, which never had a reading
        while len(self._pieces) >= MOST_PIECES or sum(each.rows.values.size for each in self._pieces) > MOST_VALUES:
            del self._pieces[0]
        self._pieces.append(piece)

    def _bring_back(self, piece: _Piece) -> None:
        memory, rows = self._memory, piece.rows
        layout, columns = memory.layout, np.array(shared(memory.layout.features, piece.features)[0])
        for ring in (memory.recent, memory.spare):
            _, ours, theirs = np.intersect1d(rows.serial, ring.serial, return_indices=True)
            ring.values[np.ix_(theirs, columns)] = rows.values[ours]
        values = rearranged(rows.values, piece.features, layout.features, np.nan)
        real, carried = (
            layout.present(np.where(rearranged(each, piece.features, layout.features, False), values, np.nan))
            for each in (rows.real, rows.carried)
        )
        rows = replace(rows, values=values, real=real, carried=carried, taught=self._widened(rows))
        memory.merge(rows[rows.useful | np.isin(rows.serial, memory.kept.serial)])
        memory.kept = memory.kept[np.argsort(memory.kept.serial, kind="stable")]

    def _widened(self, rows: FrameRows) -> np.ndarray:
        return np.pad(rows.taught, [(0, 0), (0, len(self._memory.classes) - rows.taught.shape[1])])

    def label(self, label: int, first: float, last: float) -> bool:
        """Label some frames. True if any of them had another label."""
        taken: set[int] = set()
        for rows in (piece.rows for piece in self._pieces):
            inside = (rows.stamp >= first) & (rows.stamp <= last) & (rows.label != label)
            taken.update(rows.label[inside & (rows.label != NO_LABEL)].tolist())
            rows.label[inside] = label
        self._memory.withdrawn_classes.update(self._memory.classes[number] for number in taken)
        return bool(taken)

    @property
    def features(self) -> set[str]:
        return {feature for piece in self._pieces for feature in piece.features}

    def labelled(self) -> set[str]:
        """The classes that have labels here."""
        numbers = {number for piece in self._pieces for number in np.unique(piece.rows.label)} - {NO_LABEL}
        return {self._memory.classes[number] for number in numbers}

    def renumber(self, names: list[str]) -> None:
        """After the memory has renamed a class. `names` are what its earlier classes are called now."""
        for rows in (piece.rows for piece in self._pieces):
            rows.label = self._memory.numbers(names)[rows.label]
            rows.taught = self._memory.by_class(rows.taught, names[: rows.taught.shape[1]])
