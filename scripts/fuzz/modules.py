"""Targets that read the StableHLO of a model exported from JAX. Their seeds need JAX and TensorFlow."""

from tf2rank.importer.stablehlo.bytecode import read_module


def bytecode_target(scratch):
    """An input is a module, of any version of the bytecode."""
    from tests.stablehlo.cases import control, reductions
    from tests.stablehlo.harness import in_version, trial_of

    modules = [trial_of(case).module for case in (control.scans, reductions.any_body)]
    return [in_version(each)(data) for data in modules for each in ("0.9.0", "0.12.0", "0.14.0", "1.8.0")], read_module


def module_target(scratch):
    """The first byte chooses a model, and the rest is the module that it is converted with."""
    from tests.stablehlo.modules import NAMES, converter

    modules, converters = zip(*(converter(name, scratch / name) for name in NAMES), strict=True)

    def run(data):
        converters[sum(data[:1]) % len(converters)](data[1:])

    return [bytes([number]) + data for number, data in enumerate(modules)], run


TARGETS = {"bytecode": bytecode_target, "module": module_target}
