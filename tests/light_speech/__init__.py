"""Tests of the light tier's speech engine."""
