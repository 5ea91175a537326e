import itertools

import pytest

from tests.logs.reading import Read


@pytest.fixture
def write(tmp_path):
    numbers = itertools.count(1)

    def write(content, name=None):
        path = tmp_path / (name or f"log{next(numbers)}.txt")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(write):
    return lambda *contents, **options: Read(*map(write, contents), **options)
