"""The smoke test of a speech editing model."""

from lemas_tools.model_check.context import UNCHECKED, CheckContext, Measurement, run_stage
from lemas_tools.stages.edit import Edit

# A third of the words change, so an editor that returns its input fails too.
_PHRASES = ("The morning train", "Our little yellow bus")


def check_editor(context: CheckContext) -> list[Measurement]:
    """Evaluate one take, with no retries except the model's internal ones."""
    stage = Edit(
        context.directory, replace=[_PHRASES], model=context.model, takes=UNCHECKED, **context.stage_options
    )
    edited = run_stage(stage, context.synthesize_speech())
    [span] = edited["edits"]
    return [
        context.measure_intelligibility(edited),
        Measurement("seconds that four new words take", span["new_end"] - span["new_start"], 0.7, 2.5),
    ]
