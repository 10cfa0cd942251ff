"""Tests of workers, clusters and fault tolerance."""
