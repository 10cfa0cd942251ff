"""Stand-in editors and their recorded cases."""

import json

from safetensors import safe_open

from lemas_tools.editing.codec.editor import CodecEditor
from lemas_tools.models.runtime import Runtime
from support.standins.editing import get_kit_path

FLOAT32 = Runtime.choose("full", "cpu", "float32")


def read_case(relative_path):
    with safe_open(get_kit_path(f"{relative_path}.safetensors"), "pt") as file:
        params = json.loads((file.metadata() or {}).get("params", "{}"))
        return {name: file.get_tensor(name) for name in file.keys()}, params  # noqa: SIM118


def load_editor(path, runtime=FLOAT32, sampling=None):
    return CodecEditor(runtime.fetch("edit", str(path)), runtime, sampling)
