"""A small log of one replacement, in which the class is the sign of what both sensors measure."""

import numpy as np

MAP = """\
task: {name: signs, classes: [low, high], every: 1s, window: 2s}
learner: {effort: 0.1}
sensors:
  old: {channels: [x], timeout: 3s}
  new: {channels: [p, q], timeout: 3s}
"""
HEADER = "time,old.x,new.p,new.q,label\n"
START = 1_767_225_600
LABELLED, NEW_FROM, OLD_UNTIL, END = 120, 120, 240, 300
MID_OVERLAP = 361  # rows; the middle of a window too


def truth(second):
    return "high" if (second - 1) // 10 % 2 else "low"


def rows():
    """Two a second."""
    random, lines = np.random.default_rng(0), []
    for step in range(1, 2 * END + 1):
        time, name = step / 2, truth(-(-step // 2))
        x, p, q = (1 if name == "high" else -1) * np.array([1, -3, 2]) + random.normal(0, 0.3, 3)
        old = f"{x:.3f}" if time <= OLD_UNTIL else ""
        new = f"{p:.3f},{q:.3f}" if time > NEW_FROM else ","
        lines.append(f"{START + time},{old},{new},{name if step % 2 == 0 and time <= LABELLED else ''}\n")
    return lines


def write_log(path, lines):
    path.write_text(HEADER + "".join(lines))
    return path
