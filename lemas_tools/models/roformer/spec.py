"""Registry entries of the Mel-Band RoFormers: SoulX-Singer's copies, whose configs hold its chunk overlap."""

from lemas_tools.models.soulx.spec import PREPROCESS_REPO, PREPROCESS_REVISION
from lemas_tools.models.spec import ModelSpec

ROFORMER_KARAOKE = ModelSpec(
    name="roformer-karaoke",
    job="separate",
    engine="roformer",
    tier="full",
    repo=PREPROCESS_REPO,
    revision=PREPROCESS_REVISION,
    files=(
        "mel-band-roformer-karaoke/mel_band_roformer_karaoke_becruily.ckpt",
        "mel-band-roformer-karaoke/config_karaoke_becruily.yaml",
    ),
    megabytes=1719,
    licence="none stated",
)

ROFORMER_DEREVERB = ModelSpec(
    name="roformer-dereverb",
    job="dereverb",
    engine="roformer",
    tier="full",
    repo=PREPROCESS_REPO,
    revision=PREPROCESS_REVISION,
    files=(
        "dereverb_mel_band_roformer/dereverb_mel_band_roformer_anvuew_sdr_19.1729.ckpt",
        "dereverb_mel_band_roformer/dereverb_mel_band_roformer_anvuew.yaml",
    ),
    megabytes=913,
    licence="GPL-3.0",
)
