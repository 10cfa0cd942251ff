"""Registry entries of the speaker encoders."""

from lemas_tools.models.spec import ModelSpec

SPEAKER_MODELS = (
    ModelSpec(
        name="ecapa",
        job="speaker",
        engine="speaker",
        tier="full",
        repo="speechbrain/spkrec-ecapa-voxceleb",
        revision="0f99f2d0ebe89ac095bcc5903c4dd8f72b367286",
        files=("embedding_model.ckpt", "hyperparams.yaml"),
        megabytes=83,
        licence="Apache-2.0",
    ),
    ModelSpec(
        name="wavlm-sv",
        job="speaker",
        engine="speaker",
        tier=None,
        repo="microsoft/wavlm-base-plus-sv",
        revision="feb593a6c23c1cc3d9510425c29b0a14d2b07b1e",
        files=("pytorch_model.bin", "config.json", "preprocessor_config.json"),
        megabytes=405,
        licence="CC-BY-SA-3.0",
    ),
    ModelSpec(
        name="resemblyzer",
        job="speaker",
        engine="speaker",
        tier="light",
        repo="Resemblyzer",
        revision="0.1.4",
        files=("resemblyzer/pretrained.pt",),
        megabytes=17,
        licence="Apache-2.0",
        origin="wheel",  # it requires webrtcvad, which needs a compiler
        sha256="8f12eb2f1a9982d32e8db7856de754709b59c93a77bcf0ff536584b619a9dd1f",
    ),
)
