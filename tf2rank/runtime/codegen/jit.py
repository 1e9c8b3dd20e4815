"""Compiles kernels and keeps their code for the life of the process.

Kernels hold no weights, so a service that reloads a retrained model compiles nothing anew and gathers no garbage.
"""

from collections.abc import Iterable, Sequence

from tf2rank.machine import loader
from tf2rank.machine.builder import Function
from tf2rank.machine.target import Target
from tf2rank.runtime.codegen.cursor import kernel_function
from tf2rank.runtime.codegen.driver import ENTRY, driver_functions
from tf2rank.runtime.codegen.forests import write_forest
from tf2rank.runtime.codegen.loops import write_loops, write_require
from tf2rank.runtime.codegen.products import write_product
from tf2rank.runtime.kernels import Forest, Kernel, Loops, Product, Require

_addresses: dict[tuple[Target, Kernel | str], int] = {}


def kernel_addresses(kernels: Iterable[Kernel], target: Target) -> dict[Kernel, int]:
    wanted = list(dict.fromkeys(kernels))
    with loader.lock:
        new = [kernel for kernel in wanted if (target, kernel) not in _addresses]
        functions = [
            _function(kernel, target, f"kernel{len(_addresses) + number}") for number, kernel in enumerate(new)
        ]
        if new:
            for kernel, address in zip(new, loader.load(functions, target), strict=True):
                _addresses[target, kernel] = address
        return {kernel: _addresses[target, kernel] for kernel in wanted}


def entry_address() -> int:
    target = loader.host()
    with loader.lock:
        if (target, ENTRY) not in _addresses:
            _addresses[target, ENTRY] = loader.load(driver_functions(), target)[-1]
        return _addresses[target, ENTRY]


def assembly(kernels: Sequence[Kernel], target: Target) -> str:
    """The code of the driver and the kernels as text, for any processor that LLVM knows."""
    functions = [_function(kernel, target, f"kernel{number}") for number, kernel in enumerate(kernels)]
    return loader.assembly([*driver_functions(), *functions], target)


def _function(kernel: Kernel, target: Target, name: str) -> Function:
    code = kernel_function(name)
    match kernel:
        case Loops():
            write_loops(code, kernel, target)
        case Product():
            write_product(code, kernel, target)
        case Forest():
            write_forest(code, kernel, target)
        case Require():
            write_require(code)
    return code
