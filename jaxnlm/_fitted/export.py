"""A model as an ONNX graph. jax2onnx converts its function, and a few nodes read the columns."""

import dataclasses
import json
import os
from collections import Counter
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .._runtime import process
from .._runtime.files import replacing, require_writable
from .._tables.categories import level_finder
from .._tables.parsing import MISSING
from .._tables.schema import Column
from .._tables.text import as_text, fold
from .model import Model, model_of

OUTPUT, _OWN = "probabilities", "jaxnlm/"
# onnxruntime has these only in float32.
_SINGLE = {"Asinh", "Acosh", "Atanh", "Sinh", "Cosh", "Tan", "Asin", "Acos", "Atan", "Erf"}
_GAP, _UNMATCHED, _TOLERANCE = -2, -3, 1e-4


class _Graph:
    """Nodes and constants, under names of their own."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []

    def __call__(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        from onnx import helper, numpy_helper

        names = [
            own
            if isinstance(own, str)
            else self("Constant", value=numpy_helper.from_array(np.array(own)))
            for own in inputs
        ]
        made = [f"{_OWN}{len(self.nodes)}.{k}" for k in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, made, **attributes))
        return made[0]

    def looked_up(self, texts: str, codes: dict[str, float], default: int) -> str:
        values = [_GAP if code != code else int(code) for code in codes.values()]
        table: dict[str, Any] = {
            "keys_strings": [*codes],
            "values_int64s": values,
            "default_int64": default,
        }
        return self("LabelEncoder", texts, domain="ai.onnx.ml", **table)

    def codes(self, column: Column) -> str:
        """A category's codes. The graph itself lowers only ASCII, so other cases are listed."""
        code, sizes = level_finder(column.levels), Counter(map(fold, column.levels))
        loose = {
            case(word).encode().lower().decode(): code(word)
            for word in (*sorted(MISSING), *column.levels)
            for case in (str, str.lower, str.upper, str.title)
            if sizes[fold(word)] < 2
        }
        exact = self.looked_up(column.name, {own: code(own) for own in column.levels}, _UNMATCHED)
        trimmed = self(
            "StringSplit", self("Concat", column.name, ["-"], axis=0), outputs=2, maxsplit=0
        )
        lowered = self(
            "StringNormalizer",
            self("Reshape", trimmed, [-1]),
            case_change_action="LOWER",
            locale="C",
        )
        near = self("Slice", self.looked_up(lowered, loose, -1), [0], [-1])
        found = self("Where", self("Equal", exact, _UNMATCHED), near, exact)
        return self("Where", self("Equal", found, _GAP), np.nan, self("Cast", found, to=11))


def _converted(model: Model, used: list[int]) -> Any:
    """The model's function of a matrix of the used columns."""
    from jax2onnx import to_onnx

    places = np.searchsorted(used, np.arange(len(model.schema.columns))).clip(max=len(used) - 1)
    function = dataclasses.replace(
        model.as_function(), positions=places.astype("i4"), width=len(used)
    )
    with (
        process.compiled(),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
    ):
        return to_onnx(lambda x: function(x), [jax.ShapeDtypeStruct(("n", len(used)), np.float64)])


def _assembled(model: Model, used: list[int]) -> Any:
    from onnx import TensorProto, compose, helper

    whole, graph = compose.add_prefix(_converted(model, used), _OWN), _Graph()
    columns, core = [model.schema.columns[k] for k in used], whole.graph
    values = [
        graph("Unsqueeze", graph.codes(own) if own.levels else own.name, [1]) for own in columns
    ]
    graph.nodes.append(helper.make_node("Concat", values, [core.input[0].name], axis=1))
    for node in core.node:
        if node.op_type in _SINGLE:
            single = graph(node.op_type, graph("Cast", node.input[0], to=TensorProto.FLOAT))
            node = helper.make_node("Cast", [single], node.output, to=TensorProto.DOUBLE)
        graph.nodes.append(node)
    graph.nodes.append(helper.make_node("Identity", [core.output[0].name], [OUTPUT]))
    kinds = {True: TensorProto.STRING, False: TensorProto.DOUBLE}
    inputs = [
        helper.make_tensor_value_info(own.name, kinds[bool(own.levels)], ["n"]) for own in columns
    ]
    output = helper.make_tensor_value_info(OUTPUT, TensorProto.DOUBLE, ["n", len(model.classes_)])
    result = helper.make_model(
        helper.make_graph(graph.nodes, "jaxnlm", inputs, [output], core.initializer),
        opset_imports=[*whole.opset_import, helper.make_opsetid("ai.onnx.ml", 2)],
        functions=whole.functions,
        ir_version=whole.ir_version,
        producer_name="jaxnlm",
    )
    helper.set_model_props(
        result, {"classes": json.dumps([*map(as_text, model.classes_.tolist())])}
    )
    return result


def _check(model: Model, used: list[int], data: bytes) -> None:
    """Run the graph on rows from all over the training ranges."""
    import onnxruntime

    rng, extent, feed = np.random.default_rng(0), model.extent, {}
    rows = extent.typical + extent.deviations * rng.normal(size=(64, len(extent.low)))
    rows[rng.random(rows.shape) < 0.1] = np.nan
    for k in used:
        name, _, _, levels, *_ = model.schema.columns[k]
        if levels:
            feed[name] = rng.choice(np.array(["", *levels], object), len(rows))
            rows[:, k] = [*map(level_finder(levels), feed[name])]
        else:
            feed[name] = rows[:, k].copy()
    (found,) = onnxruntime.InferenceSession(data).run(None, feed)
    if not (gap := abs(found - model.proba_of(rows)).max()) < _TOLERANCE:
        raise RuntimeError(
            f"the converted graph differs from the model by {gap:.2g}, so none was written"
        )


def export_onnx(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, or a loaded model, as an ONNX file. It needs the `onnx` extra.

    There is an input of shape (n,) for each column that is used, under its name. A number is a
    float64, and NaN is missing; a date is its days since 1970; a category is a string, and "" is
    missing. The output, "probabilities", has a column for each class, and the metadata list those.
    """
    model = model_of(model)
    used = model.used or [0]
    require_writable(Path(path))
    if clashes := {"", OUTPUT} & {model.schema.columns[k].name for k in used}:
        raise ValueError(f"an ONNX input cannot be named {min(clashes)!r}: rename that column")
    try:
        data = _assembled(model, used).SerializeToString()
        _check(model, used, data)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"exporting needs {error.name}: install jaxnlm with its onnx extra, as in pip install '.[onnx]'"
        ) from error
    with replacing(path) as scratch:
        scratch.write_bytes(data)
