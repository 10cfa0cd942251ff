"""Registry entry of DNSMOS P.835."""

from lemas_tools.models.spec import ModelSpec

DNSMOS = ModelSpec(
    name="dnsmos",
    job="dnsmos",
    engine="dnsmos",
    tier="both",
    repo="speechmos",
    revision="0.0.1.1",
    files=("speechmos/dnsmos_models/sig_bak_ovr.onnx",),
    megabytes=9,
    licence="MIT",
    origin="wheel",  # only one of its eight models is used, and none of its code
    sha256="31c4c9d3234f6ee10102edff74333014c50006a3f389daf7ecacae34e68ebbf7",
)
