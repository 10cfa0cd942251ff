"""Divide a cluster's cores and GPUs between actors."""

from collections.abc import Mapping, Sequence
from math import ceil

_CORES_PER_MODEL = 4  # fewer would multiply the weights in memory; more would contend for the GIL


def allocate_resources(
    nodes: Sequence[Mapping[str, float]], jobs: int | None, device: str
) -> tuple[int, dict[str, float]]:
    """Return the actor count, and the largest equal resources per actor with which all fit on `nodes`."""
    uses_gpus = device == "cuda" or (device == "auto" and any(node.get("GPU") for node in nodes))
    usable_nodes = [node for node in nodes if node.get("CPU") and (node.get("GPU") or not uses_gpus)]
    if not usable_nodes:  # an autoscaler starts nodes when it sees the demand
        return jobs or 1, {"num_cpus": 1, "num_gpus": int(uses_gpus)}
    if uses_gpus:
        gpu_count = int(sum(node["GPU"] for node in usable_nodes))
        actors_per_gpu = ceil((jobs or gpu_count) / gpu_count)
        core_count = min(node["CPU"] / node["GPU"] for node in usable_nodes) / actors_per_gpu
        return jobs or gpu_count, {
            "num_cpus": _round_resource_down(core_count),
            "num_gpus": _round_resource_down(1 / actors_per_gpu),
        }
    node_sizes = [int(node["CPU"]) for node in usable_nodes]
    jobs = jobs or sum(size // min(_CORES_PER_MODEL, *node_sizes) for size in node_sizes)
    feasible_counts = (
        core_count
        for core_count in range(max(node_sizes), 0, -1)
        if sum(size // core_count for size in node_sizes) >= jobs
    )
    return jobs, {
        "num_cpus": next(feasible_counts, _round_resource_down(1 / ceil(jobs / sum(node_sizes)))),
        "num_gpus": 0,
    }


def _round_resource_down(amount: float) -> float:
    """Ray accepts integers, and fractions below 1."""
    return int(amount) or int(amount * 1000) / 1000
