"""Streaming vocal separation."""
