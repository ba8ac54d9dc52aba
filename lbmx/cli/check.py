"""`lbmx check` and `lbmx compare-models`: how well models describe a file."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

import lbmx
from lbmx.cli import flags
from lbmx.io.options import Options

Out = Annotated[Path | None, Option(metavar="DIR", help="A folder in which to write the table.")]


def _writer(out: Path | None, name: str, *inputs: Path) -> Any:
    """What prints a table and writes it, once it is seen that it can be written."""
    from lbmx.io import output
    from lbmx.io.destination import Destination

    file = f"{name}.csv"
    destination = out and Destination.checked(out, name, [file], *inputs)

    def write(table: Any) -> None:
        echo(table.to_string(index=False, float_format="{:.5g}".format))
        if destination:
            with destination.writing() as folder:
                output.write_csv(table, folder / file, "%.10g")
            echo(f"Wrote {file} in {out}")

    return write


@flags.groups(reading=flags.timed_reading)
def check(
    model: flags.SavedModel,
    files: flags.Tables,
    out: Out = None,
    replicates: Annotated[int, Option(min=20, metavar="N", help="Data sets to draw.")] = 100,
    seed: flags.Seed = 0,
    *,
    reading: Options,
) -> None:
    """Set the fitted data beside replicates drawn from a saved model.

    A line is flagged where the model misses that feature of the data.
    """
    from lbmx.cli import linked

    named = [linked.named_file(text) for text in files]
    write = _writer(out, "check", model, *(file for _, file in named))
    fitted = linked.open_model(model)
    X = linked.fitted_data(model, fitted, named, reading)
    table = lbmx.diagnostics.check(fitted, X, n_replicates=replicates, random_state=seed)
    write(table.reset_index())


@flags.groups(modelling=flags.modelling, reading=flags.reading)
def compare_models(
    file: flags.File,
    out: Out = None,
    families: Annotated[
        str | None,
        Option(metavar="NAMES", help="Such as poisson,negative_binomial; by default --family."),
    ] = None,
    clusters: Annotated[
        str, Option(metavar="SIZES", help="Such as 2,3,4x2,auto, where 4x2 is rows by columns.")
    ] = "auto",
    held_out: Annotated[
        float, Option(metavar="SHARE", help="The share of the cells that is hidden.")
    ] = 0.1,
    *,
    modelling: flags.Modelling,
    reading: Options,
) -> None:
    """Fit each family at each size with the same cells hidden, and rank them on those cells."""
    from lbmx.cli import inputs

    write, sizes = _writer(out, "models", file), dict[str, Any]()
    for text in flags.words(clusters):
        rows, _, columns = text.partition("x")
        sizes[text] = tuple(flags.cluster_count(x, "--clusters") for x in (rows, columns or rows))
    matrix, settings = modelling(inputs.read_one(file, reading))
    named = {name: flags.named_family(name, None) for name in flags.words(families or "")}
    if named and settings["family"] not in ("auto", "mixed"):
        raise ValueError("--families cannot go with --family or --shared-variance")
    models = {
        f"{name} {text}".strip(): inputs.estimator(matrix, size, file, settings | {"family": own})
        for name, own in (named or {"": settings["family"]}).items()
        for text, size in sizes.items()
    }
    if len(models) < 2:
        raise ValueError("give two models at least, with --families or --clusters")
    seed = settings["random_state"]
    table = lbmx.compare_models(models, matrix, held_out=held_out, random_state=seed)
    write(table.drop(columns="model").reset_index())
