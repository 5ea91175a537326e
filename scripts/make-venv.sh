#!/bin/sh
# make-venv.sh PYTHON FOLDER REQUIREMENT: a development environment, with the pinned versions where they apply.
set -eu
[ -x "$2/bin/pip" ] || "$1" -m venv "$2"
"$2/bin/pip" install -q -c constraints.txt -e "$3"
