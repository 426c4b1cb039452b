"""Runs Shardy's passes, which are the first half of partitioning a program between devices.

They give each value a sharding, and insert collectives where shardings change. XLA would run them
inside its compile. Pliant has no MLIR, so they run here, and its `partition` pass does the rest.

If the rows of `x` are cut between devices and `w` is replicated, they find that the rows of `x @ w`
are cut too. If the caller wants that result replicated, they insert an all-gather.
"""

from typing import Any

from jax._src.lib.mlir import ir, passmanager

_SHARDY_PASSES = (
    "builtin.module(sdy-propagation-pipeline,"
    "func.func(sdy-insert-explicit-reshards{enable-full-version=true},sdy-reshard-to-collectives))"
)


def is_used(options: Any) -> bool:
    """Whether Shardy chooses the shardings. Otherwise Pliant's `partition` pass does."""
    is_asked_for = options.use_spmd_partitioning and options.use_shardy_partitioner
    return bool(is_asked_for and not options.use_auto_spmd_partitioning)


def propagate_shardings(module: Any, options: Any) -> Any:
    """Returns the op of the module, or of a copy if there are shardings to propagate."""
    meshes = [op for op in module.body.operations if op.operation.name == "sdy.mesh"]
    if not (meshes and is_used(options)):
        return module.operation
    with module.context:
        copy = module.operation.clone(ip=False)
        main: Any = ir.SymbolTable(copy)["main"]
        mesh = next((op for op in meshes if '"' in str(op.attributes["mesh"])), None)
        if mesh is not None:
            name = mesh.attributes["sym_name"].value
            inputs = options.allow_spmd_sharding_propagation_to_parameters
            results = options.allow_spmd_sharding_propagation_to_output
            _keep_whole(main, "arg_attrs", main.type.inputs, inputs, name)
            _keep_whole(main, "res_attrs", main.type.results, results, name)
        passmanager.PassManager.parse(_SHARDY_PASSES).run(copy)
    return copy


def _keep_whole(main: Any, name: str, types: Any, allowed: list[bool], mesh: str) -> None:
    """Marks as replicated the arguments or results that may not be given a sharding."""
    if len(allowed) < len(types):
        allowed = [any(allowed)] * len(types)
    old = main.attributes[name] if name in main.attributes else [()] * len(types)
    new = []
    for type, marks, may_be_sharded in zip(types, old, allowed, strict=False):
        entries = {mark.name: mark.attr for mark in marks}
        if not may_be_sharded and "sdy.sharding" not in entries:
            axes = ", ".join(["{}"] * getattr(type, "rank", 0))
            entries["sdy.sharding"] = ir.Attribute.parse(f"#sdy.sharding<@{mesh}, [{axes}]>")
        new.append(ir.DictAttr.get(entries))
    main.attributes[name] = ir.ArrayAttr.get(new)
