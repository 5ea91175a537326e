"""When to train, and for how many steps. It counts frames, so that a replay does not depend on a clock."""

from __future__ import annotations

import math
from dataclasses import dataclass

GROWTH = 0.2  # a round is due when what a sensor can be taught from has grown by this share
FEWEST, MOST = 4, 2000  # new frames between two rounds
PACE = 6.0  # steps of a round, times the square root of its new frames
QUIET = 30  # frames after the last of some labels, when they are learned however few they are
SCARCE = 40  # steps for those
REFIT, REFRESH = 500, 150  # steps after a sensor is lost or regained, and after lesser news
CREDIT_PER_FRAME, MOST_CREDIT = 5, 2500  # ration those steps, so that flapping sensors cannot keep the trainer busy


@dataclass
class Schedule:
    """The fields can be written as JSON."""

    labels: int = 0  # since the last round
    lessons: int = 0  # frames that a pupil shared with its teachers since the last round
    labels_due: int = FEWEST
    lessons_due: int = FEWEST
    last_label: int = 0  # frame numbers
    not_before: int = 0
    spent_at: int = 0
    credit: int = MOST_CREDIT
    demanded: int = 0  # steps

    def demand(self, steps: int, not_before: int = 0, rationed: bool = True) -> None:
        self.not_before = min(self.not_before, not_before) if self.demanded else not_before
        if not rationed:
            self.credit = max(self.credit, self.demanded, steps)
        self.demanded = max(self.demanded, steps)

    def _credit(self, frame: int) -> int:
        return min(MOST_CREDIT, self.credit + CREDIT_PER_FRAME * (frame - self.spent_at))

    def urgent(self, frame: int) -> bool:
        return self.demanded > 0 and frame >= self.not_before and self._credit(frame) >= self.demanded

    def due(self, frame: int) -> bool:
        return (
            self.labels >= self.labels_due
            or self.lessons >= self.lessons_due
            or (self.labels > 0 and frame - self.last_label >= QUIET)
            or self.urgent(frame)
        )

    def start(self, frame: int, known_labels: int, known_lessons: int) -> tuple[float, bool]:
        """Begin a round, given how much the least taught sensor knows. Returns its steps, and if it meets a demand."""
        steps, urgent = PACE * math.sqrt(max(self.labels, self.lessons)), self.urgent(frame)
        if self.labels and frame - self.last_label >= QUIET:
            steps = max(steps, SCARCE)
        if urgent:
            steps = max(steps, self.demanded)
            self.credit, self.spent_at, self.demanded = self._credit(frame) - self.demanded, frame, 0
        self.labels = self.lessons = 0
        self.labels_due, self.lessons_due = (
            min(MOST, max(FEWEST, int(GROWTH * n))) for n in (known_labels, known_lessons)
        )
        return steps, urgent
