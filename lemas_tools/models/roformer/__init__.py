"""Mel-Band RoFormer: vocal separation and dereverberation."""
