"""Speech editing: find the spans of a recording that differ from a new text, and regenerate them."""
