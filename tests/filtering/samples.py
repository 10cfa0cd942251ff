from lemas_tools.stages.filter import Filter

TEXT = "The ferry leaves at seven tomorrow morning."


def make_words(*spans):
    return [{"word": "word", "start": start, "end": end, "score": 0.9} for start, end in spans]


def make_even_words(word_count, start=0.0, step=0.4):
    return make_words(
        *((round(start + i * step, 3), round(start + (i + 0.75) * step, 3)) for i in range(word_count))
    )


def make_record(**changes):
    """An aligned record that passes every default rule. A change to None removes the field."""
    record = {"id": "a", "lang": "en", "text": TEXT, "duration": 4.0, "words": make_even_words(7, start=0.5)}
    record |= {"confidence": 0.95, "match": 0.99} | changes
    return {name: value for name, value in record.items() if value is not None}


def make_align_models(model):
    return {"align": {"model": model}}


def run_filter(records, **options):
    dropped = []
    return list(Filter(rejects=dropped.extend, **options)(records)), dropped


def get_rejection(record, **options):
    """Return the rule, value and limit that reject `record`, or None."""
    kept, dropped = run_filter([record], **options)
    assert len(kept) + len(dropped) == 1
    return tuple(dropped[0]["rejected"].values()) if dropped else None


def get_rejecting_rule(record, **options):
    return (get_rejection(record, **options) or [None])[0]


def get_ids(records):
    return [record["id"] for record in records]
