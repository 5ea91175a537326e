import numpy as np
import pytest

from edge_runtime import wire
from edge_runtime.link import Declaration, Labelling
from edge_runtime.store.ledger.journal import Journal
from sensor_adapters.errors import InputError
from trainer.interface import Frame, Sensor

OLD = Declaration(("a", "b"), (Sensor("s", ("s.x", "s.y"), (1, 2), "gone"),))
NEW = Declaration(("a", "b", "c"), (Sensor("s", ("s.x", "s.y")),), (("was", "c"),))


def frame(stamp, overlap=False):
    return Frame(stamp, {"s": np.float32([stamp, np.nan])}, 1, frozenset("s" if overlap else ""))


def filled(folder, *messages, limit=10**6):
    journal = Journal(folder, limit)
    for message in messages:
        journal.add(message)
    return journal


def given(journal):
    """Its messages, with frames as their stamps."""
    return [message.stamp if isinstance(message, Frame) else message for message in journal.messages()]


def test_a_frame_comes_back_exactly():
    sent = Frame(1.5, {"é\n": np.float32([1, np.nan]), "t": np.float32([1e-30])}, 7, frozenset({"t"}))
    back = wire.decode(wire.encode(sent))
    assert (back.stamp, back.generation, back.newcomers, list(back.features)) == (1.5, 7, {"t"}, ["é\n", "t"])
    for name, values in sent.features.items():
        np.testing.assert_array_equal(back.features[name], values)


def test_a_new_trainer_starts_from_the_newest_declaration_and_entry(tmp_path):
    label = Labelling("a", 1, 1)
    filled(tmp_path, OLD, frame(1), label, NEW, frame(2), frame(3)).commit()
    journal = Journal(tmp_path, 10**6)
    assert given(journal) == [OLD, 1, label, NEW, 2, 3]
    assert journal.present() == (NEW, 6)


def test_a_declaration_that_is_replaced_at_once_is_never_given(tmp_path):
    assert given(filled(tmp_path, NEW, frame(1), OLD, NEW)) == [NEW, 1, NEW]


def test_a_file_torn_anywhere_gives_what_came_before_and_can_be_added_to(tmp_path):
    messages = [OLD, frame(1), Labelling(None, 1, 1), frame(2)]
    journal = filled(tmp_path, *messages)
    journal.commit()
    whole, data, counts = given(journal), (tmp_path / "journal").read_bytes(), set()
    for length in range(0, len(data) + 1, 3):
        (tmp_path / "journal").write_bytes(data[:length] + bytes(length % 2 * 64))
        found = given(Journal(tmp_path, 10**6))
        assert found == whole[: len(found)]
        counts.add(len(found))
        filled(tmp_path, frame(9)).commit()
        assert given(Journal(tmp_path, 10**6)) == [*found, 9]
    assert counts >= {0, 1, 2, 3}


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "journal").write_bytes(b"edge-runtime journal 2\n")
    with pytest.raises(InputError, match="newer edge-runtime"):
        Journal(tmp_path, 10**6)


def test_what_the_trainer_has_saved_is_given_up(tmp_path):
    journal = filled(tmp_path, OLD, frame(1), frame(2), Labelling("a", 2, 2), frame(3, overlap=True))
    journal.saved(journal.number)
    journal.add(frame(4))
    journal.flush(sync=True)
    assert (given(Journal(tmp_path, 10**6)), journal.dropped) == ([OLD, 4], 0)


def test_when_full_it_gives_up_the_oldest_plain_frames_and_counts_them(tmp_path):
    label = Labelling("b", 10, 19)
    journal = filled(tmp_path, OLD, limit=100_000)
    for stamp in range(5000):
        journal.add(frame(stamp, overlap=100 <= stamp < 200))
        if stamp == 20:
            journal.add(label)
        journal.flush(sync=False)
        assert journal.size <= journal.limit
    kept = given(journal)
    assert kept[:112] == [OLD, *range(10, 20), label, *range(100, 200)]
    assert kept[112:] == list(range(5000 - len(kept) + 112, 5000))
    assert journal.dropped == 5002 - len(kept)


def test_it_is_bounded_even_while_nothing_can_be_written(tmp_path):
    journal = filled(tmp_path, OLD, *map(frame, range(5000)), Labelling("a", 1, 1), limit=100_000)
    assert journal.size < 201_000
    assert given(journal)[-1] == Labelling("a", 1, 1)
