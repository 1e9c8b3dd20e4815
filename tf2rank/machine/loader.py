"""Turns LLVM functions into code in this process, which stays for as long as the process does."""

import ctypes
import os
import struct
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from tf2rank.errors import SetupError
from tf2rank.machine.builder import Function, module_text
from tf2rank.machine.target import Target

try:
    import llvmlite.binding as llvm
except (ImportError, OSError) as error:
    raise SetupError(f"llvmlite cannot be loaded ({error}); install it, or use the engine 'numpy'") from error

_METH_FASTCALL = 0x80

# A child must not inherit a compiler that another thread was in the middle of using.
lock = threading.Lock()
if os.name == "posix":
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


@cache
def host() -> Target:
    with lock:
        try:
            features = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them on every system; the processor's name then implies them
            features = ""
        return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def load(functions: Sequence[Function], target: Target) -> list[int]:
    """Their addresses. The caller holds the lock, and no name may have been loaded for this target before."""
    machine = _machine(target)
    engine = _engine(target)
    engine.add_object_file(llvm.ObjectFileRef.from_data(machine.emit_object(_module(functions, target, machine))))
    engine.finalize_object()
    return [engine.get_function_address(function.name) for function in functions]


def assembly(functions: Sequence[Function], target: Target) -> str:
    """Their code as text, for any processor that LLVM knows."""
    with lock:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        machine = _machine(target)
        return str(machine.emit_assembly(_module(functions, target, machine)))


def built_in(address: int, owner: object) -> Callable[..., Any]:
    """The METH_FASTCALL function at this address as a Python function, whose `self` is the owner."""
    new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    definition = _method_definition(address)
    function: Callable[..., Any] = new_function(("PyCFunction_NewEx", ctypes.pythonapi))(definition, owner, None)
    return function


@cache
def _method_definition(entry: int) -> int:
    """The address of a PyMethodDef. Functions point to it even while Python shuts down, so it is never freed."""
    name = b"compiled\0"
    allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("PyMem_Malloc", ctypes.pythonapi))
    address: int = allocate(4 * 8 + len(name))
    content = struct.pack("4Q", address + 4 * 8, entry, _METH_FASTCALL, 0) + name
    ctypes.memmove(address, content, len(content))
    return address


def _machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, target.features, opt=2, jit=True)


def _module(functions: Sequence[Function], target: Target, machine: Any) -> Any:
    module = llvm.parse_assembly(module_text(functions, 8 * target.vector_bytes), llvm.create_context())
    module.triple = target.triple
    module.data_layout = str(machine.target_data)
    module.verify()

    # The code is vectorised and tiled as written, so LLVM's long pipeline would only add to the wait.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)))
    return module


@cache
def _engine(target: Target) -> Any:
    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise SetupError(f"this process may not run generated code ({error}); use the engine 'numpy'") from error
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(target))
