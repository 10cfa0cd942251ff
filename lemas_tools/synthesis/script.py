"""Plan what a record says: its sentences, their times and their voices."""

from functools import partial
from typing import Any, NamedTuple

from lemas_tools.errors import RecordError
from lemas_tools.phonetics.reading import guess_lang
from lemas_tools.records.schema import Record, get_language
from lemas_tools.synthesis.dubbing import (
    NumberedCue,
    PlannedCue,
    find_overruns,
    fit_cues,
    join_cue_plans,
    parse_cues,
)
from lemas_tools.synthesis.duration_plan import DurationPlan, create_duration_plan
from lemas_tools.synthesis.engine import SpeechEngine
from lemas_tools.synthesis.request import VOICE_FIELDS, SynthDefaults, SynthRequest
from lemas_tools.synthesis.voices import Speaker, SpeakerCache
from lemas_tools.text.tokens import join_words


class Script(NamedTuple):
    record: Record
    """The input record with the defaults applied and the audio-dependent fields removed."""
    plan: DurationPlan
    speakers: list[Speaker]
    sentence_fields: list[Record]
    """Like `speakers`, one for each line of `plan`."""
    faults: list[Record]


class ScriptPlanner:
    def __init__(self, defaults: SynthDefaults, engine: SpeechEngine[Any], voices: SpeakerCache) -> None:
        self._defaults, self._engine, self._voices = defaults, engine, voices

    def plan_record(self, record: Record) -> Script:
        if record.get("cues") is not None:
            return self._plan_dub(record)
        request = self._defaults.create_request(record)
        speaker, plan = self._plan_request(request)
        return Script(request.record, plan, [speaker] * len(plan.lines), [{}] * len(plan.lines), [])

    def _plan_request(self, request: SynthRequest) -> tuple[Speaker, DurationPlan]:
        speaker = (
            self._voices.get_prompt_speaker(request.prompt)
            if request.prompt
            else self._voices.get_stock_speaker(request.voice, request.lang)
        )
        plan_sentence = partial(self._engine.plan, speaker.voice)
        return speaker, create_duration_plan(
            request.words, request.lang, plan_sentence, request.speed, request.seconds
        )

    def _plan_dub(self, record: Record) -> Script:
        cues = parse_cues(record)
        lang = (
            get_language(record) or self._defaults.lang or guess_lang(" ".join(cue.text for _, cue in cues))
        )
        shared_fields = {name: value for name, value in record.items() if name != "markup"} | {"lang": lang}
        results: list[Record] = []
        speakers: list[Speaker] = []

        def plan_cue(item: NumberedCue) -> DurationPlan:
            fields = shared_fields | {"text": item.cue.text}
            if self._defaults.find_cast_prompt(item.cue.speaker):
                fields = _omit_voice(fields) | {"speaker": item.cue.speaker}
            try:
                request = self._defaults.create_request(fields)
                if request.seconds:
                    raise RecordError("bad_field", "cues have their own times; omit --duration")
                speaker, plan = self._plan_request(request)
            except RecordError as error:
                raise RecordError(error.code, f"cue {item.number}: {error}") from None
            results.append(request.record)
            speakers.extend([speaker] * len(plan.lines))
            return plan

        planned = list(fit_cues(cues, plan_cue))
        result = {name: value for name, value in results[0].items() if name not in ("markup", "speaker")}
        if any(speaker != speakers[0] for speaker in speakers):
            result = _omit_voice(result) | {name: record[name] for name in VOICE_FIELDS if name in record}
        result |= {"speaker": record["speaker"]} if "speaker" in record else {}
        result |= {"text": join_words(fields["text"] for fields in results), "cues": record["cues"]}
        sentence_fields = [_format_cue_fields(item) for item in planned for _ in item.plan.lines]
        return Script(result, join_cue_plans(planned), speakers, sentence_fields, find_overruns(planned))


def _omit_voice(record: Record) -> Record:
    return {name: value for name, value in record.items() if name not in VOICE_FIELDS}


def _format_cue_fields(item: PlannedCue) -> Record:
    speaker = {"speaker": item.cue.speaker} if item.cue.speaker else {}
    return {"cue": item.number, **speaker, "speed": round(item.speed, 2)}
