#!/bin/sh
# Runs the tests on Python 3.10 with numpy 1.26, as JetPack 6 has. --without-torch leaves out torch and its tests.
set -eu
cd "$(dirname "$0")/.."
venv=.venv-jetson
[ "${1:-}" != --without-torch ] || venv=.venv-jetson-light

find_python() {
    for candidate in "${PYTHON310:-python3.10}" "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.10.*/bin/python; do
        if "$candidate" -c 'import ensurepip' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    if command -v micromamba >/dev/null && micromamba create -q -y -p "$PWD/.venv-jetson-python" -c conda-forge python=3.10 >&2; then
        echo .venv-jetson-python/bin/python
        return
    fi
    echo "Python 3.10 was not found. Install it, or name it in PYTHON310." >&2
    return 1
}

[ -x $venv/bin/pip ] || { python=$(find_python) && "$python" -m venv $venv; }
if [ $venv = .venv-jetson ]; then
    $venv/bin/pip install -q 'numpy==1.26.*' -e '.[dev]'
    select=""
else
    $venv/bin/pip install -q --no-deps -e .
    $venv/bin/python - >$venv/requirements.txt <<'PYTHON'
from importlib.metadata import requires

for line in requires("edge-runtime"):
    requirement, _, extra = line.partition(";")
    if not requirement.startswith("torch") and "benchmarks" not in extra:
        print(requirement)
PYTHON
    $venv/bin/pip install -q 'numpy==1.26.*' -r $venv/requirements.txt
    select="not torch"
fi
scripts/install-test-tools.sh
$venv/bin/pytest -n 2 --dist loadfile -m "$select"
