import pytest

from edge_runtime.outputs.spool import IN_MEMORY, Spool

MESSAGES = [b'{"n": %d}' % number for number in range(5000)]


def fill(spool, messages):
    for message in messages:
        spool.put(message)
    spool.write()


def drain(spool):
    messages = []
    while batch := spool.peek():
        messages += batch
        spool.pop()
    return messages


def test_messages_stay_in_order_until_they_are_popped_also_over_a_restart(tmp_path):
    spool = Spool(tmp_path, 10**6)
    fill(spool, MESSAGES[:10])
    assert spool.peek() == MESSAGES[:10]
    fill(spool, MESSAGES[10:])
    assert spool.peek() == MESSAGES[:10]
    spool.pop()
    spool.peek()
    assert drain(Spool(tmp_path, 10**6)) == MESSAGES[10:]
    assert list(tmp_path.iterdir()) == []


def test_past_its_limit_the_oldest_are_dropped_and_counted(tmp_path):
    spool = Spool(tmp_path, 8000)
    fill(spool, MESSAGES)
    assert 5000 < spool.size == sum(path.stat().st_size for path in tmp_path.iterdir()) <= 8000
    assert drain(spool) == MESSAGES[spool.dropped :]


def test_a_torn_line_costs_only_itself(tmp_path):
    fill(Spool(tmp_path, 10**6), MESSAGES[:3])
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-3] + bytes(20))
    spool = Spool(tmp_path, 10**6)
    fill(spool, MESSAGES[3:5])
    assert drain(spool) == MESSAGES[:2] + MESSAGES[3:5]


def test_without_a_disk_the_newest_wait_in_memory(tmp_path):
    (tmp_path / "file").touch()
    spool = Spool(tmp_path / "file" / "spool", 10**6)
    with pytest.raises(NotADirectoryError):
        fill(spool, MESSAGES * 3)
    assert drain(spool) == (MESSAGES * 3)[-IN_MEMORY:]
    assert spool.dropped == 3 * len(MESSAGES) - IN_MEMORY
