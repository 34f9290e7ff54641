"""The two pools of workers, and which of them may run a job."""

from evenhand._core.votes.columns import model_count
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import FitTask

CPU, GPU = POOLS = ("cpu", "gpu")
# Counted in votes. A smaller job is mostly calls into torch, which a GPU only makes slower.
LEAST_GPU_WORK = 200_000


def suits_a_gpu(fit: FitTask, catalog: Catalog) -> bool:
    return catalog.vote_count * (1 + fit.bootstrap) + model_count(catalog) ** 2 >= LEAST_GPU_WORK


def pools_for(device: str, fit: FitTask, catalog: Catalog) -> tuple[str, ...]:
    """The pools that may run a job that asks for `device`, the better one first."""
    either = (GPU, CPU) if suits_a_gpu(fit, catalog) else (CPU, GPU)
    return {"cpu": (CPU,), "cuda": (GPU,)}.get(device, either)
