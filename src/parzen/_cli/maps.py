"""The command's maps: places on the sphere, within a region or under a radial kernel, and the files of a GIS."""

import json
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

import click
import polars as pl

import parzen
from parzen._cli import output
from parzen._cli.request import Request, point
from parzen._cli.wording import in_options
from parzen._files import replacing
from parzen._inputs.places import require_geo
from parzen._tables import FileColumn, ReadOptions, open_stack
from parzen._text import printable

_RASTERS = (".tif", ".tiff")
_ENDINGS = (*_RASTERS, ".geojson", ".png", ".svg", ".pdf", ".csv", ".parquet", ".parzen")
_MASSES = (0.5, 0.95)
_USED = {"files", "columns", "weights", "counts", "bandwidth", "kernel", "adaptive", "dependence", "at", "as_json"}


def is_map(request: Request, mapping: dict[str, Any]) -> bool:
    is_for_gis = Path(request.output or "").suffix.lower() in (*_RASTERS, ".geojson")
    return is_for_gis or any(value is not None and value is not False for value in mapping.values())


def run_map(request: Request, options: ReadOptions, mapping: dict[str, Any]) -> None:
    """Do all the work before printing, so that a failed run prints nothing but its error."""
    _check(request, mapping["region"])
    with parzen.progress(), open_stack(request.files, options, [*request.columns, *request.roles.values()]) as stack:
        columns = stack.read([stack.first.find(name) for name in (*request.columns, *request.roles.values())], [])
        notes = [*stack.notes, *(f"{column.name}: {'; '.join(column.notes)}" for column in columns if column.notes)]
    for column in columns:
        if column.kind != "number":
            raise ValueError(f"column {column.name!r} holds {column.kind}s, and a map needs numbers")
    values = [column.values.cast(pl.Float64).to_numpy() for column in columns]
    given = {
        **request.smoothing,
        **dict(zip(request.roles, values[2:], strict=True)),
        "sphere": mapping["sphere"] or None,
        "region": mapping["region"] and Path(mapping["region"]),
        "crs": mapping["crs"],
        "half_width": mapping["half_width"],
    }
    data = {columns[0].name: values[0], columns[1].name: values[1]}
    f: Any = parzen.kde(data, radial=True, nan_policy="omit", **given, dependence=request.dependence)  # type: ignore[arg-type]
    places = [_place(text, columns) for text in request.at]
    at = [{"x": place, "density": float(f(place)), "intensity": float(f.intensity(place))} for place in places]
    if request.output is not None:
        _write(f, request.output, mapping["intensity"])
    if request.as_json:
        facts = {name: getattr(f, name) for name in ("n", "dropped", "bandwidth", "rule", "adaptive", "sphere", "crs")}
        click.echo(json.dumps({"columns": list(data), **facts, "at": at, "notes": notes}, indent=2, allow_nan=False))
        return
    lines = [f"At {text}: density {row['density']:.6g}" for text, row in zip(request.at, at, strict=True)]
    click.echo("\n".join([in_options(f.summary()), *map(printable, [*lines, *notes])]))


def _check(request: Request, region: str | None) -> None:
    if len(request.columns) != 2 or request.columns[0] == request.columns[1]:
        raise ValueError("a map needs two COLUMNs: x or longitude, and then y or latitude")
    for field in fields(request):
        value = getattr(request, field.name)
        if value and field.name not in {*_USED, "output"} and (field.default is MISSING or value != field.default):
            option = "band" if field.name == "level" else field.name.replace("_", "-")
            raise ValueError(f"--{option} does not combine with a map")
    if request.output is not None:
        output.check_target(request.output, [*request.files, *([region] if region else [])], _ENDINGS)


def _place(text: str, columns: list[FileColumn]) -> list[float]:
    if len(parts := text.split(",")) != 2:
        raise ValueError(f"--at {text!r} must be X,Y")
    return [point(part.strip(), column, "--at") for part, column in zip(parts, columns, strict=False)]


def _write(f: parzen.SpatialKDE, target: str, intensity: bool) -> None:
    ending = Path(target).suffix.lower()
    if ending == ".parzen":
        f.save(target)
    elif ending in _RASTERS:
        f.grid(intensity=intensity).to_geotiff(target)
    elif ending == ".geojson":
        require_geo("GeoJSON")
        from parzen._spatial.files import write_geojson

        write_geojson([f.hdr(mass) for mass in reversed(_MASSES)], target)
    elif output.is_picture(target):
        from parzen._plot.maps import save_map

        with replacing(target) as draft:
            save_map(f, draft, ending[1:])
    else:
        table = f.grid(intensity=intensity).to_frame("polars")
        table.columns = ["x", "y", "intensity" if intensity else "density"]
        with replacing(target) as draft:
            (table.write_csv if ending == ".csv" else table.write_parquet)(draft)
