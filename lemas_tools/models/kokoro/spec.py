"""Registry entry of Kokoro."""

from lemas_tools.models.spec import ModelSpec

KOKORO = ModelSpec(
    name="kokoro",
    job="synth",
    engine="kokoro",
    tier="light",
    repo="onnx-community/Kokoro-82M-v1.0-ONNX",
    revision="1939ad2a8e416c0acfeecc08a694d14ef25f2231",
    files=("onnx/model.onnx", "tokenizer.json"),
    megabytes=326,
    licence="Apache-2.0",
)
