"""How a package differs from a conversion made now, and where. Whether that matters is for rows to show."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from tf2rank.agreement.coverage.goals import Site
from tf2rank.agreement.coverage.probes import Keys
from tf2rank.encoding.manifest import dump_interface
from tf2rank.ir.nodes import Constant, Node
from tf2rank.ir.walk import structure
from tf2rank.vespa import Package


def is_same(package: Package, fresh: Package) -> bool:
    roles = [
        (o.results, o.checks, o.precomputed, o.score, o.inputs) for o in (p.listing.outline for p in (package, fresh))
    ]
    return (
        package.functions == fresh.functions
        and roles[0] == roles[1]
        and package.listing.constants.keys() == fresh.listing.constants.keys()
        and not changed_constants(package, fresh)
        and dump_interface(package.interface) == dump_interface(fresh.interface)
    )


def changed_roles(package: Package, fresh: Package) -> Iterator[str]:
    """Edits that were made in the manifest too, so that the package's files still agree with each other."""
    if package.score_function is None and fresh.score_function is not None:
        yield "its manifest no longer names a score to rank by"
    for name in (name for name in package.accessors if name in fresh.accessors):
        ours, theirs = package.features[name], fresh.features[name]
        is_own = name in fresh.options.bindings or package.accessors[name].field.raw == fresh.accessors[name].field.raw
        if is_own and "".join(ours.split()) != "".join(theirs.split()) and not package.options.stateless:
            yield f"the input {name!r} is read from {ours}, where its options give {theirs}"


def computes_otherwise(package: Package, fresh: Package) -> bool:
    """Whether the expressions differ in more than their names and spelling."""
    return structure(package.program.roots()) != structure(fresh.program.roots())


def changed_constants(package: Package, fresh: Package) -> list[str]:
    ours, theirs = package.listing.constants, fresh.listing.constants
    return [n for n in ours if n in theirs and Constant(ours[n]).attributes() != Constant(theirs[n]).attributes()]


def changed_sites(
    sites: Sequence[Site], order: Sequence[Node], other_sites: Sequence[Site], other_order: Sequence[Node]
) -> list[Site]:
    """The sites of one model that the other has nothing equal to. Of a table, only the entries that it lacks."""
    numbers: dict[Hashable, int] = {}
    theirs = set(_numbered(other_order, numbers).values())
    changed = {node for node, number in _numbered(order, numbers).items() if number not in theirs}
    known = {entry for site in other_sites for entry in _entries(site)}
    found = []
    for site in sites:
        if entries := _entries(site):
            found.append(replace(site, events=[event for event in site.events if entries[event] not in known]))
        elif site.node in changed:
            found.append(site)
    return [site for site in found if site.events]


def _numbered(order: Sequence[Node], numbers: dict[Hashable, int]) -> dict[Node, int]:
    """Value numbering: nodes that compute the same in the same way get the same number."""
    found: dict[Node, int] = {}
    for node in order:
        key = (type(node), node.attributes(), *map(found.__getitem__, node.operands))
        found[node] = numbers.setdefault(key, len(numbers))
    return found


def _entries(site: Site) -> list[int]:
    """A hash of each key of a table together with what is stored under it."""
    if not isinstance(probe := site.probe, Keys) or probe.entries is None:
        return []
    stored = probe.entries.tolist() if probe.entries.ndim == 1 else [entry.tobytes() for entry in probe.entries]
    return list(map(hash, zip(probe.keys, stored, strict=True)))
