"""Build the light engine's table: Kokoro's stock voices and the speaker embedding predictor.

    npm pack kokoro-js@1.2.1 && tar xzf kokoro-js-1.2.1.tgz
    python -m scripts.kokoro_voices package/voices CACHE

The predictor is trained only on Kokoro's output. Rendering takes minutes, so it is cached in CACHE.
"""

import sys
from pathlib import Path

import numpy as np
import soxr
import torch
from safetensors.numpy import save

from lemas_tools.audio.activity import compute_frame_power, detect_active_frames
from lemas_tools.audio.time_conversion import SPEECH_SAMPLE_RATE
from lemas_tools.models.kokoro.blocks import STYLE_SIZE
from lemas_tools.models.kokoro.embedding_predictor import (
    PREDICTOR_HIDDEN_SIZE,
    SpeakerEmbeddingPredictor,
    compute_voice_features,
)
from lemas_tools.models.kokoro.loader import Kokoro
from lemas_tools.models.kokoro.voices import (
    PREDICTOR_PREFIX,
    STYLE_LENGTHS,
    VOICE_PREFIX,
    VOICE_TABLE_PATH,
    blend_timbres,
    compute_timbre_offsets,
    get_stock_styles,
    interpolate_style,
)
from lemas_tools.models.runtime import Runtime
from lemas_tools.models.speaker.encoder import SpeakerEncoder
from lemas_tools.synthesis.engine import SYNTH_SAMPLE_RATE
from lemas_tools.synthesis.light_prosody import compute_median_pitch, sample_pitch_contour, set_speech_level
from lemas_tools.synthesis.light_voice import LightVoice
from lemas_tools.synthesis.spectrum import BAND_HZ, apply_equalizer, compute_long_term_spectrum
from lemas_tools.synthesis.voice_adaptation import SPEAKER_ENCODER_NAME

METADATA = {
    "voices": "Kokoro-82M v1.0 by hexgrad, as published in the npm package kokoro-js 1.2.1",
    "changes": "13 of each voice's 510 styles, in float16; the listener is ours",
    "licence": "Apache-2.0",
}
SENTENCES = (
    ("en", "ʃi wˈɑʧt ðə jˈɛlO bˈOts kˈʌm ˈɪn."),
    ("en", "mI bɹˈʌðəɹ fˈWnd ə hjˈuʤ ɡɹˈin bˈʊk."),
    ("es", "el pˈero xwˈeɣa kon mˈuʧos nˈiɲos."),
    ("pt", "a ʃˈuvæ vˌoʊltˈow nˈesæ mˌɐ̃ɲˈɐ̃."),
    ("fr", "nuz avˈɔ̃ ʃwazˈi yn pətˈit mɛzˈɔ̃."),
    ("de", "viːɾ kˈWfən hˈɔøtə frˈɪʃəs bɾˈoːt."),
    ("it", "domˈani lˈɛʤːo kwˈesta stˈɔria."),
    ("zh", "wo↓mən mi↗ŋtʰjɛ→n ʨʰy↘ ʂa↘ŋxai↓."),
)
BLEND_COUNT, HELD_OUT_COUNT, AUGMENTATION_COUNT = 341, 24, 8
STEP_COUNT, BATCH_SIZE, RIDGE_PENALTY, STYLE_NOISE_SCALE = 1500, 96, 8.0, 0.1


def write_table(tensors):
    VOICE_TABLE_PATH.write_bytes(
        save({name: values.astype(np.float16) for name, values in tensors.items()}, METADATA)
    )


def predict_prosody(model, symbols, prosody_styles):
    encoding = model.encode_phrase(symbols, interpolate_style(prosody_styles, len(symbols)))
    frame_counts = encoding.durations.round().clip(1).astype(np.int64)
    return encoding, frame_counts, model.predict_curves(encoding, frame_counts)


def render_blend(model, index, log_pitches):
    """Render a random blend of voices with the variance of real voices, near its interpolated pitch."""
    generator, voice_count = np.random.default_rng(index), len(log_pitches)
    offsets = generator.normal(0, generator.uniform(0.7, 1.3) / voice_count**0.5, voice_count)
    weights = 1 / voice_count + offsets - offsets.mean()
    hz = float(np.exp(weights @ log_pitches + generator.normal(0, 0.15)).clip(75, 300))
    voice, (lang, symbols) = (
        LightVoice(blend_timbres(weights), hz=hz),
        SENTENCES[index % len(SENTENCES)],
    )
    encoding, frame_counts, curves = predict_prosody(model, symbols, voice.get_prosody_style(lang))
    curves[0] = sample_pitch_contour(curves[0], hz, generator)
    samples = model.render_waveform(
        encoding, frame_counts, curves, interpolate_style(voice.timbre, len(symbols)), generator
    )
    return {"weights": weights, "hz": hz, "samples": samples}


def sample_band_gains(generator):
    """Return a gain in dB per band: cosine ripples, and occasionally a high or low shelf cut."""
    orders, bands = np.arange(1, 13), np.arange(len(BAND_HZ))
    ripples = np.cos(np.pi * np.outer(orders, bands / bands[-1]))
    gains = generator.normal(0, 5 / orders**0.6) @ ripples * generator.uniform(0.4, 1.2)
    if generator.random() < 0.3:
        gains -= generator.uniform(0, 25) * np.clip((bands - generator.uniform(14, 22)) / 2, 0, 1)
    if generator.random() < 0.3:
        gains -= generator.uniform(0, 15) * np.clip((generator.uniform(1, 4) - bands) / 2, 0, 1)
    return gains


def generate_augmented_examples(encoder, index, weights, hz, samples):
    """Yield several warped and equalized examples per blend, since augmenting is cheaper than rendering."""
    generator = np.random.default_rng([index, 1])
    active_frames = np.flatnonzero(detect_active_frames(compute_frame_power(samples, 300), 40))
    for _ in range(AUGMENTATION_COUNT):
        warp = float(np.exp(generator.uniform(-0.11, 0.11)))
        warped = soxr.resample(
            samples[active_frames[0] * 300 : active_frames[-1] * 300 + 300],
            SYNTH_SAMPLE_RATE * warp,
            SYNTH_SAMPLE_RATE,
        )
        gains, level = sample_band_gains(generator), generator.uniform(-29, -14)
        augmented = set_speech_level(apply_equalizer(warped, SYNTH_SAMPLE_RATE, gains), level)
        spectra = (
            compute_long_term_spectrum(warped, SYNTH_SAMPLE_RATE),
            compute_long_term_spectrum(augmented, SYNTH_SAMPLE_RATE),
        )
        embedding = encoder.embed(soxr.resample(augmented, SYNTH_SAMPLE_RATE, SPEECH_SAMPLE_RATE))
        yield index, weights @ compute_timbre_offsets(), hz * warp, warp, *spectra, level, embedding


def fit_predictor(examples):
    columns = (torch.tensor(np.array(column), dtype=torch.float32) for column in zip(*examples, strict=True))
    blend, timbre, hz, warp, warped_spectrum, spectrum, level, embedding = columns
    features, sentence = compute_voice_features(timbre, hz, warp), blend.long() % len(SENTENCES)
    training_rows, feature_count = torch.nonzero(blend >= HELD_OUT_COUNT)[:, 0], features.shape[1]
    torch.manual_seed(0)
    predictor = SpeakerEmbeddingPredictor(feature_count, len(BAND_HZ))

    inputs = torch.cat([features, torch.eye(len(SENTENCES))[sentence]], 1)[training_rows].double()
    ridge = torch.tensor([RIDGE_PENALTY] * feature_count + [1e-3] * len(SENTENCES)).diag()
    solution = torch.linalg.solve(
        inputs.T @ inputs + ridge, inputs.T @ warped_spectrum[training_rows].double()
    ).float()
    slopes, by_sentence = solution[:feature_count], solution[feature_count:]
    predictor.spectrum.load_state_dict({"weight": slopes.T, "bias": by_sentence.mean(0)})
    spectrum = spectrum - (by_sentence - by_sentence.mean(0))[sentence]

    sentence_embeddings = torch.zeros(len(SENTENCES), PREDICTOR_HIDDEN_SIZE, requires_grad=True)

    def compute_similarity(rows, noise_scale):
        noise = torch.nn.functional.pad(
            noise_scale * torch.randn(len(rows), STYLE_SIZE), (0, feature_count - STYLE_SIZE)
        )
        centered_embeddings = (sentence_embeddings - sentence_embeddings.mean(0))[sentence[rows]]
        predicted = predictor(features[rows] + noise, spectrum[rows], level[rows], centered_embeddings)
        return (predicted * embedding[rows]).sum(1).mean()

    optimizer = torch.optim.AdamW(
        [*predictor.parameters(), sentence_embeddings], weight_decay=0.1, fused=True
    )
    for step in range(STEP_COUNT):
        optimizer.param_groups[0]["lr"] = 4e-3 * min(step / 50, 1 - step / STEP_COUNT)
        optimizer.zero_grad()
        (
            -compute_similarity(
                training_rows[torch.randint(len(training_rows), (BATCH_SIZE,))], STYLE_NOISE_SCALE
            )
        ).backward()
        optimizer.step()
    predictor.eval()
    held_out_rows = torch.nonzero(blend < HELD_OUT_COUNT)[:, 0]
    print(f"cosine on held-out blends: {compute_similarity(held_out_rows, 0).item():.3f}")
    return predictor


def main(voices_directory, cache_directory):
    rows = np.array(STYLE_LENGTHS) - 1
    styles_by_voice = {
        file.stem: np.fromfile(file, "<f4").reshape(-1, 2 * STYLE_SIZE)
        for file in voices_directory.glob("*.bin")
    }
    styles = {VOICE_PREFIX + name: pack[rows] for name, pack in styles_by_voice.items()}
    if not VOICE_TABLE_PATH.exists():
        write_table(styles)
    runtime = Runtime.choose("light", "cpu")
    model, encoder = (
        Kokoro(runtime.fetch("synth", "kokoro"), runtime.hardware),
        SpeakerEncoder(SPEAKER_ENCODER_NAME, runtime),
    )
    pitch_curves = (
        predict_prosody(model, SENTENCES[0][1], voice_styles[:, STYLE_SIZE:])[2][0]
        for voice_styles in get_stock_styles().values()
    )
    log_pitches = np.log([compute_median_pitch(hz) for hz in pitch_curves])
    cache_directory.mkdir(exist_ok=True)
    examples = []
    for index in range(BLEND_COUNT):
        if not (file := cache_directory / f"{index}.npz").exists():
            np.savez(file, **render_blend(model, index, log_pitches))
        examples += generate_augmented_examples(encoder, index, **np.load(file))
    predictor_tensors = {
        PREDICTOR_PREFIX + name: values.numpy()
        for name, values in fit_predictor(examples).state_dict().items()
    }
    write_table(styles | predictor_tensors)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
