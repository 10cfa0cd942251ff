"""Readers and writers for other tools' formats. `catalog` lists them."""
