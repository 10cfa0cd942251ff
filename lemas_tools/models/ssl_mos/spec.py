"""Registry entries of SingMOS-Pro, Sheet and UTMOS. Each is the model of the `eval` metric of its name."""

from lemas_tools.models.spec import ModelSpec

SSL_MOS_MODELS = (
    ModelSpec(
        name="singmos",
        job="singmos",
        engine="ssl_mos",
        tier=None,
        repo="https://github.com/South-Twilight/SingMOS/releases/download",
        revision="ckpt_v3",
        files=("ft_wav2vec2_large_ll60k_mdf_p1_200epochs_all_192epochs.pth",),
        megabytes=1270,
        licence="MIT",
        origin="url",
    ),
    ModelSpec(
        name="sheet",
        job="sheet",
        engine="ssl_mos",
        tier=None,
        repo="https://github.com/unilight/sheet/releases/download",
        revision="v0.1.0",
        files=("all7-sslmos-mdf-2337-checkpoint-86000steps.pkl",),
        megabytes=380,
        licence="MIT",
        origin="url",
    ),
    ModelSpec(
        name="utmos",
        job="utmos",
        engine="ssl_mos",
        tier=None,
        repo="https://github.com/tarepan/SpeechMOS/releases/download",
        revision="v1.0.0",
        files=("utmos22_strong_step7459_v1.pt",),
        megabytes=411,
        licence="MIT",
        origin="url",
        sha256="38aa51ab79e2a4e09a1449758a4b37e9cbb2e8235a49662a732d33a9ba1e9bff",
    ),
)
