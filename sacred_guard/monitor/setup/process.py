"""Reads the arguments, variables and packages of this process, and runs none of its code."""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import BuiltinFunctionType, ModuleType
from typing import Any

from ...runtime.boundary import Ignoring
from ...runtime.secrets import MASK, is_secret, redact

#: Only these variables are recorded, since any other may hold a secret. docs/formats.md lists them.
SPEED_VARIABLES = (
    *(f"{pool}_NUM_THREADS" for pool in ("OMP", "MKL", "OPENBLAS", "NUMEXPR", "NUMBA", "RAYON")),
    *("OMP_WAIT_POLICY", "OMP_PROC_BIND", "KMP_AFFINITY", "KMP_BLOCKTIME"),
    *("TOKENIZERS_PARALLELISM", "LD_PRELOAD", "MALLOC_ARENA_MAX", "WORLD_SIZE"),
    *("PYTHONMALLOC", "PYTHONOPTIMIZE", "PYTHONDEVMODE", "PYTHONTRACEMALLOC", "PYTHON_GIL"),
    *("CUDA_VISIBLE_DEVICES", "CUDA_LAUNCH_BLOCKING", "CUBLAS_WORKSPACE_CONFIG"),
    *("NVIDIA_TF32_OVERRIDE", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_NO_CUDA_MEMORY_CACHING"),
    *("TORCH_COMPILE_DISABLE", "TORCHDYNAMO_DISABLE", "TORCH_DISTRIBUTED_DEBUG"),
    *("NCCL_P2P_DISABLE", "NCCL_IB_DISABLE", "NCCL_SOCKET_IFNAME"),
    *("XLA_FLAGS", "JAX_PLATFORMS", "JAX_DISABLE_JIT", "JAX_ENABLE_X64", "JAX_DEBUG_NANS"),
    *("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "TF_ENABLE_ONEDNN_OPTS"),
    *("MUJOCO_GL", "WANDB_MODE"),
)
#: The name in `Setup.arguments` of the words that follow no option.
_UNNAMED = "arguments"
_OPTION = re.compile(r"--?[A-Za-z][\w.-]*")
_ASSIGNMENT = re.compile(r"([-+~]{0,2}[A-Za-z_][\w./-]*)=(.*)", re.DOTALL)
_MAX_WORDS, _MAX_CHARACTERS = 500, 500
_STANDARD_LIBRARY = os.path.dirname(functools.__file__)


def speed_variables() -> dict[str, str]:
    return {name: value for name in SPEED_VARIABLES if (value := os.getenv(name)) is not None}


def named_arguments(words: Sequence[str]) -> dict[str, str]:
    """Sort a command's words by name, as in `--lr 3`, `--lr=3` and `lr=3`, with secrets masked."""
    values: dict[str, list[str]] = {}
    option, previous = _UNNAMED, ""
    for word in words[:_MAX_WORDS]:
        # A secret may look like an assignment, or follow a name that is not an option.
        if "=" not in previous and not word.startswith("--") and is_secret(previous, word):
            values.setdefault(option, []).append(MASK)
        elif assignment := _ASSIGNMENT.fullmatch(word):
            values.setdefault(assignment[1], []).append(assignment[2])
        elif _OPTION.fullmatch(word):
            values.setdefault(option := word, [])
        else:
            values.setdefault(option, []).append(word)
        previous = word
    # A text is masked before it is cut, since a secret cannot be known by half its URL.
    return {name: redact(" ".join(given))[:_MAX_CHARACTERS] for name, given in values.items()}


def imported_packages() -> Iterator[tuple[str, str]]:
    """Yield the name and version of each imported package that is not part of Python.

    A module's own word comes first, since it still holds if the package is upgraded meanwhile.
    """
    installed_in = functools.cache(_installed_in)
    for name, module in sys.modules.copy().items():
        if type(name) is not str or "." in name or name.startswith("_"):
            continue
        namespace = _namespace(module)
        file, version = namespace.get("__file__"), namespace.get("__version__")
        if type(file) is not str or (
            file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
        ):
            continue
        if issubclass(type(version), str):
            yield name, str.__str__(version)  # Torch's is of a subclass.
        else:
            folder = os.path.dirname(file.removesuffix(f"{os.sep}__init__.py"))
            if version := installed_in(folder).get(name.lower()):
                yield name, version


def _installed_in(folder: str) -> dict[str, str]:
    """The versions that the names of a folder's `NAME-VERSION.dist-info` entries give."""
    with Ignoring(OSError):
        found = re.findall(r"(?m)^(.+)-(.+)\.dist-info$", "\n".join(os.listdir(folder)))
        return {name.lower(): version for name, version in found}
    return {}


def thread_counts() -> dict[str, int]:
    """Ask torch for its number of threads. Call it on the training thread, whose own that is."""
    ask = _namespace(sys.modules.get("torch._C")).get("get_num_threads")
    return {"torch": ask()} if type(ask) is BuiltinFunctionType else {}


def _namespace(module: object) -> Mapping[str, Any]:
    """A module's variables. A lazy module would be loaded by any ordinary look at them."""
    is_module = issubclass(type(module), ModuleType)
    return vars(ModuleType)["__dict__"].__get__(module) or {} if is_module else {}
