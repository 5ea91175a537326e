"""When to train, and for how many steps. It counts frames, so that a replay does not depend on a clock."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

# When a round is due
ROUND_GROWTH = 0.2  # of the frames that a sensor can be taught from. So rounds get rarer as the model settles.
SHORTEST_GAP, LONGEST_GAP = 4, 2000  # new frames between two rounds
YOUNG_OVERLAP = 200  # So many of its frames count half, as the verdict flaps if the newcomer is trained too seldom.
QUIET_FRAMES = 30  # after the last of some labels, when they are learned however few they are
QUICK_GROWTH = 0.005  # of the labels, after which a mistake refits just the discriminants. That takes no steps.

# How long it is
STEPS_PER_ROOT_FRAME = 6.0  # times the square root of its new frames, as each further frame teaches less
LONGEST_ROUND = 120  # steps, at that pace
SCARCE_LABEL_STEPS = 40  # for labels that are learned because they paused
NEW_CLASS_STEPS = 300  # that a class has had, at the least, by the time that its first labels pause
#: A span gets what its labels would have got one by one, by the pace and the growth above.
SPAN_STEPS_PER_ROOT_FRAME, MOST_SPAN_STEPS = 28.0, 600
REFIT_STEPS, REFRESH_STEPS = 500, 150  # after a sensor is lost or regained, and after lesser news
TEACHER_STEPS = 400  # before a newcomer's teacher is copied. What it is unsure of, the newcomer never learns.
CREDIT_PER_FRAME, MOST_CREDIT = 5, 2500  # These ration those steps, so flapping sensors cannot keep the trainer busy.

# With many labels. A step costs its dispatch more than its size, and a round costs more the more frames are kept.
PLENTIFUL_LABELS, STREAMING_SHARE = 2000, 0.5  # This applies from so many, while this share of the frames gets one.
PLENTIFUL_STRIDE = 3  # One larger step then stands for so many.
PLENTIFUL_GROWTH, PLENTIFUL_GAP = 0.5, 64  # These take the place of the round's growth and the shortest gap.
RARE_CLASS_LABELS = 100  # A class with fewer does not wait for those rounds.


@dataclass
class Schedule:
    """Counts the labels and the taught frames since the last round, and says when the next one is due."""

    labels: int = 0  # since the last round
    taught: int = 0  # frames that students shared with their teachers since the last round
    labels_due: int = SHORTEST_GAP
    taught_due: int = SHORTEST_GAP
    has_new_class: bool = False  # among those labels
    unexamined: int = 0  # labels that the model has not been tested on
    unexamined_due: int = SHORTEST_GAP
    last_label: int = 0  # frame numbers
    refit_at: int | None = None  # unless the sensors change again before then
    spent_at: int = 0
    credit: int = MOST_CREDIT
    demanded: int = 0  # steps
    classes: int = 0  # that have labels
    owed: float = 0.0  # steps, to the newest of those
    started_at: int = 0  # the last round
    stride: int = 1  # of its steps
    #: With many labels: how many more each rare class may get before a round is due.
    room: dict[str, float | None] = field(default_factory=dict)
    outgrown_at: int | None = None  # when the first class had them

    def count_taught_frame(self) -> None:
        self.taught += 1

    def plan_refit(self, frame: int) -> None:
        self.refit_at = frame

    def labelled(self, frame: int, count: int, name: str | None, is_new: bool) -> None:
        """A class `is_new` if the model cannot answer it yet. Then a round follows within a few labels."""
        if is_new:
            self.has_new_class, self.labels_due = True, min(self.labels_due, self.labels + SHORTEST_GAP)
        self.labels, self.unexamined, self.last_label = self.labels + count, self.unexamined + count, frame
        if self.room and name and self.outgrown_at is None and (room := self.room.get(name, 0.0)) is not None:
            self.room[name], self.outgrown_at = room - count, frame if count >= room else None
        if count > 1:  # whoever labels a span is waiting to see it learned
            self.labels_due = 1

    def examined(self, known_labels: float) -> None:
        self.unexamined, self.unexamined_due = 0, max(SHORTEST_GAP, int(QUICK_GROWTH * known_labels))

    def owe_as_for_a_new_class(self) -> None:
        self.owed = NEW_CLASS_STEPS

    def demand(self, steps: int, rationed: bool = True) -> None:
        self.demanded = max(self.demanded, steps)
        if not rationed:
            self.credit = max(self.credit, self.demanded)

    def _wanted(self, frame: int) -> int:
        return max(self.demanded, REFIT_STEPS if self.refit_at is not None and frame >= self.refit_at else 0)

    def _credit(self, frame: int) -> int:
        return min(MOST_CREDIT, self.credit + CREDIT_PER_FRAME * (frame - self.spent_at))

    def urgent(self, frame: int) -> bool:
        return 0 < self._wanted(frame) <= self._credit(frame)

    def interrupts(self, frame: int) -> bool:
        """Whether the round under way is to be given up for a new one."""
        return self.urgent(frame) or (self.has_new_class and self.due(frame))

    def expects_round(self, frame: int) -> bool:
        return bool(self.demanded) or self.refit_at is not None or self.due(frame)

    def due(self, frame: int) -> bool:
        return (
            self.labels >= self.labels_due
            or self.taught >= self.taught_due
            or ((self.labels > 0 or self.owed > 0) and self._has_waited(frame))
            or self.urgent(frame)
        )

    def _has_waited(self, frame: int) -> bool:
        """Whether the labels have paused for long enough. A rare class does not wait for a common one to pause."""
        return frame - (self.last_label if self.outgrown_at is None else self.outgrown_at) >= QUIET_FRAMES

    def start(
        self, frame: int, known_labels: int, known_targets: int, labelled: dict[str, float]
    ) -> tuple[float, bool]:
        """Begin a round, given how much the least taught sensor knows. Returns its steps, and if it meets a demand.

        `labelled` has the number of labels of each class so far.
        """
        classes = sum(count > 0 for count in labelled.values())
        steps, urgent = (
            min(LONGEST_ROUND, STEPS_PER_ROOT_FRAME * math.sqrt(max(self.labels, self.taught))),
            self.urgent(frame),
        )
        if classes > self.classes:
            self.owed = NEW_CLASS_STEPS
        if self._has_waited(frame):
            steps = max(steps, SCARCE_LABEL_STEPS if self.labels else 0, self.owed)
        if self.labels > self.labels_due:  # a span, which is worth as much as the same labels one by one
            before = max(known_labels - self.labels, 0)
            growth = math.sqrt(before + self.labels) - math.sqrt(before)
            steps = max(steps, SCARCE_LABEL_STEPS, min(MOST_SPAN_STEPS, SPAN_STEPS_PER_ROOT_FRAME * growth), self.owed)
        if urgent:
            wanted = self._wanted(frame)
            steps = max(steps, wanted)
            self.credit, self.spent_at, self.demanded = self._credit(frame) - wanted, frame, 0
            self.refit_at = None if wanted == REFIT_STEPS else self.refit_at
        many = sum(labelled.values()) >= PLENTIFUL_LABELS
        plentiful = many and self.labels >= STREAMING_SHARE * max(frame - self.started_at, 1)
        self.room = {
            name: PLENTIFUL_GROWTH * n if n < RARE_CLASS_LABELS else None for name, n in labelled.items() if many
        }
        self.outgrown_at, self.has_new_class = None, False
        settled = plentiful and not self.owed
        self.started_at, self.stride = frame, PLENTIFUL_STRIDE if settled else 1
        growth, gap = (PLENTIFUL_GROWTH, PLENTIFUL_GAP) if settled else (ROUND_GROWTH, SHORTEST_GAP)
        self.labels = self.taught = 0
        self.classes, self.owed = classes, max(self.owed - steps, 0)
        self.labels_due = min(LONGEST_GAP, max(gap, int(growth * known_labels)))
        counted = max(known_targets / 2, known_targets - YOUNG_OVERLAP)
        self.taught_due = min(LONGEST_GAP, max(gap, int(growth * counted)))
        return steps, urgent
