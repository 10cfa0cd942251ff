"""Registry entry of SwiftF0."""

from lemas_tools.models.spec import ModelSpec

SWIFT_F0 = ModelSpec(
    name="swift-f0",
    job="pitch",
    engine="swift_f0",
    tier="both",
    repo="swift-f0",
    revision="0.3.0",
    files=("swift_f0/model.onnx",),
    megabytes=1,
    licence="MIT",
    origin="installed",
)
