"""Evaluation: per-record scores, pooled figures, gates, baseline comparison and summaries."""
