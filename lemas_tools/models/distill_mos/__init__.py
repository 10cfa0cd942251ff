"""Distill-MOS: speech quality prediction."""
