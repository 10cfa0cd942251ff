"""Registry entries of the lyrics recognizers that run through sherpa-onnx."""

from lemas_tools.models.spec import ModelSpec

LYRICS_MODELS = (
    ModelSpec(
        name="sensevoice",
        job="lyrics",
        engine="lyrics",
        tier=None,
        repo="csukuangfj/sherpa-onnx-sense-voice-zh-en-ja-ko-yue-2024-07-17",
        revision="2365baeacb507f821a0c8120fcee3d484dba7a07",
        files=("model.int8.onnx", "tokens.txt"),
        megabytes=239,
        licence="FunASR model licence",
    ),
    ModelSpec(
        name="paraformer",
        job="lyrics",
        engine="lyrics",
        tier=None,
        repo="csukuangfj/sherpa-onnx-paraformer-zh-2023-09-14",
        revision="def027084691107096b5ebba69785756d63de6c5",
        files=("model.int8.onnx", "tokens.txt"),
        megabytes=243,
        licence="FunASR model licence",
    ),
    ModelSpec(
        name="parakeet",
        job="lyrics",
        engine="lyrics",
        tier=None,
        repo="csukuangfj/sherpa-onnx-nemo-parakeet-tdt-0.6b-v2-int8",
        revision="1ab9323565ddb038682214b292f588070a538ce2",
        files=("encoder.int8.onnx", "decoder.int8.onnx", "joiner.int8.onnx", "tokens.txt"),
        megabytes=661,
        licence="CC-BY-4.0",
    ),
)
