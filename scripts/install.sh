#!/usr/bin/env bash
# Create .venv from .python-version and requirements.lock, unless it is up to date.
set -euo pipefail
cd "$(dirname "$0")/.."

version=$(<.python-version)
# The path is included because a virtual environment cannot be moved.
checksum=$({ pwd -P; cat .python-version requirements.lock pyproject.toml; } | cksum)

# Runs the interpreter, since a pyenv shim exists even when its version is not installed.
has_required_version() {
    [[ $("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null) == "$version" ]]
}

list_interpreters() {
    if [[ -n ${PYTHON:-} ]]; then echo "$PYTHON"; else type -ap "python$version" python3 || true; fi
}

find_interpreter() {
    local candidate
    while read -r candidate; do
        # Those in .venv would be deleted by the rebuild.
        if [[ ! $(dirname "$candidate") -ef .venv/bin ]] && has_required_version "$candidate"; then
            echo "$candidate"
            return
        fi
    done < <(list_interpreters)
    if [[ -n ${PYTHON:-} ]]; then
        echo "lemas needs Python $version (see .python-version), and PYTHON=$PYTHON does not run it." >&2
    else
        echo "lemas needs Python $version (see .python-version), and no python$version on PATH runs it." >&2
    fi
    echo "Install it, as with \`uv python install $version\` or \`pyenv install $version\`," \
        "or run \`make install PYTHON=/path/to/python$version\`." >&2
    return 1
}

if [[ $(cat .venv/installed 2>/dev/null) == "$checksum" ]] && has_required_version .venv/bin/python; then
    exit 0
fi

interpreter=$(find_interpreter)
echo "Creating .venv with Python $version from requirements.lock"
"$interpreter" -m venv --clear .venv
.venv/bin/python -m pip install -qq --constraint requirements.lock uv

# uv installs several times faster than pip, but does not read pip's configuration.
if index_url=${PIP_INDEX_URL:-$(.venv/bin/python -m pip config get global.index-url 2>/dev/null)}; then
    export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$index_url}
fi
export UV_HTTP_TIMEOUT=${UV_HTTP_TIMEOUT:-300}
# Bytecode is compiled now, since under PYTHONDONTWRITEBYTECODE every command would compile torch again.
.venv/bin/uv pip install --quiet --compile-bytecode --python .venv --no-deps --requirements requirements.lock --editable .
.venv/bin/python -m compileall -q cli lemas_tools
echo "$checksum" >.venv/installed
