"""Check generated audio (a take) against its text, and regenerate takes that have faults."""
