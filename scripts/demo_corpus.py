"""Write the demo's input: clips in ten languages, two of them mislabelled, and a chapter with its text."""

import sys
from pathlib import Path

import numpy as np

from lemas_tools import write_records
from lemas_tools.audio.read import Audio
from lemas_tools.audio.write import write_audio
from lemas_tools.model_check.espeak import SAMPLE_RATE, create_silence, synthesize_speech

SENTENCES = {
    "zh": "明天早上我们一起去山上看日出，然后回家吃饭。",
    "en": "The ferry leaves at 7, and a ticket costs $12.",
    "es": "El barco sale mañana temprano desde el puerto viejo.",
    "ru": "Завтра утром мы поедем на озеро ловить рыбу.",
    "fr": "Demain matin, nous partirons tous ensemble à la montagne.",
    "de": "Morgen früh fahren wir mit dem Zug nach Hamburg.",
    "it": "Domani mattina andiamo tutti insieme al mercato.",
    "pt": "Amanhã de manhã vamos todos para a praia de bicicleta.",
    "id": "Besok pagi kami akan pergi ke pasar bersama keluarga.",
    "vi": "Sáng mai chúng tôi sẽ đi tham quan thành phố cùng nhau.",
}
MISLABELLED = {
    "wrong-text": ("Nobody expected the snow to come so early.", "Please bring two loaves of bread today."),
    "half-text": ("Turn left at the old church. After that, follow the river until you see the mill.",
                  "Turn left at the old church."),
}  # fmt: skip
CHAPTER = [
    "The lighthouse was built in 1874.",
    "Every evening, the keeper climbed 112 steps to light the lamp.",
    "Nobody lives there now, but the ships still look for it.",
]


def main(output_directory: Path) -> None:
    def save_audio(name: str, samples: np.ndarray) -> str:
        padded = np.concatenate([create_silence(0.2), samples, create_silence(0.2)])
        write_audio(output_directory / name, Audio(padded[:, None], SAMPLE_RATE))
        return str(output_directory.resolve() / name)

    clips = [(lang, lang, text, text) for lang, text in SENTENCES.items()]
    clips += [
        (name, "en", spoken_text, transcript) for name, (spoken_text, transcript) in MISLABELLED.items()
    ]
    records = [
        {
            "id": name,
            "audio": save_audio(f"{name}.flac", synthesize_speech(spoken_text, lang)),
            "lang": lang,
            "text": transcript,
        }
        for name, lang, spoken_text, transcript in clips
    ]
    write_records(records, output_directory / "manifest.jsonl")
    save_audio(
        "chapter.mp3",
        np.concatenate([part for line in CHAPTER for part in (synthesize_speech(line), create_silence(0.5))]),
    )
    (output_directory / "chapter.txt").write_text("\n".join(CHAPTER) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
