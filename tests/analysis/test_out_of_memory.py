"""Every way in which a library says that memory ran out gives OUT_OF_MEMORY."""

import errno

import pytest
import torch

import evenhand as eh
from evenhand_server.analysis.devices import is_out_of_memory
from tests.support.jobs import quick

MESSAGES = [
    "std::bad_alloc",
    "bad allocation",
    "CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported",
    "CUDA driver error: CUDA_ERROR_OUT_OF_MEMORY",
    "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    "cusolver error: CUSOLVER_STATUS_ALLOC_FAILED, when calling `cusolverDnCreate(handle)`",
    "CUDA error: CUSPARSE_STATUS_ALLOC_FAILED when calling `cusparseCreate(handle)`",
    "MKL error: SPARSE_STATUS_ALLOC_FAILED",
    "DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes.",
    "SUPERLU_MALLOC fails for buf in intCalloc()",
    "Malloc fails for local work[].",
    "Not enough memory to perform factorization.",
]


def run_raising(error):
    def fail(*_):
        raise error

    eh.run_local(quick(), on_progress=fail)


@pytest.mark.parametrize(
    "error",
    [
        *map(RuntimeError, MESSAGES),
        MemoryError(),
        torch.cuda.OutOfMemoryError(),
        OSError(errno.ENOMEM, "in any language"),
        ExceptionGroup("several", [ValueError(), MemoryError()]),
    ],
    ids=repr,
)
def test_a_local_run_says_that_memory_ran_out(error):
    with pytest.raises(eh.JobFailedError, match="ran out of memory") as failure:
        run_raising(error)
    assert failure.value.reason == "OUT_OF_MEMORY"
    assert failure.value.__cause__ is error


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("CUDA error: an illegal memory access was encountered"),
        RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED"),
        KeyError("a model named out of memory"),
        FileNotFoundError(errno.ENOENT, "No such file", "bad_alloc.csv"),
        eh.InputError("no model is called 'std::bad_alloc'"),
    ],
    ids=repr,
)
def test_other_errors_stay_as_they_are(error):
    assert not is_out_of_memory(error)
    with pytest.raises(type(error)):
        run_raising(error)


@pytest.mark.parametrize("link", ["__cause__", "__context__"])
def test_a_real_failure_to_allocate_is_found_behind_other_errors(link):
    with pytest.raises(RuntimeError) as real:
        torch.empty(1 << 60, dtype=torch.uint8)
    outer, inner = ValueError(), SystemError()
    setattr(outer, link, inner)
    setattr(inner, link, outer)  # A circle must not make it loop.
    assert not is_out_of_memory(outer)
    setattr(inner, link, real.value)
    assert is_out_of_memory(outer)
