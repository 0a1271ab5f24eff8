"""The arguments and flags, each declared once. Their names are kept for good."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Annotated, Any, Literal

from typer import Argument, Option

from trueridge._tables import options

MethodName = Literal["exact", "nystrom", "random-features", "hermite"]
LearnMethodName = Literal["auto", "exact", "local"]
ScaleName = Literal["auto", "linear", "log"]
KernelName = Literal["rbf", "laplacian", "matern", "polynomial", "linear", "conjugate", "ntk"]


def _flag(name: str, value: str | None, text: str, **more: Any) -> Any:
    return Option(*name.split(), metavar=value, help=text, show_default=False, **more)


Data = Annotated[
    str,
    Argument(metavar="DATA", help="CSV, TSV, xlsx, Parquet, npy or npz; - is standard input."),
]
Model = Annotated[
    str, Argument(metavar="MODEL", help="A file from `learn`, `fit` or Python's `save`.")
]

ModelOutput = Annotated[str, _flag("--output -o", "FILE", "Where to save the model.")]
TableOutput = Annotated[
    str | None, _flag("--output -o", "FILE", "A .csv or .tsv, perhaps .gz. Default: the screen.")
]
Folder = Annotated[str, _flag("--output -o", "FOLDER", "Where to put the figures.")]
Cifar10 = Annotated[
    str | None, _flag("--cifar10", "PATH", "CIFAR-10's binary folder, or an npz, for figure 2.")
]
Report = Annotated[str | None, _flag("--report", "FILE", "Also write a page of HTML with plots.")]
Json = Annotated[bool, _flag("--json", None, "Print the results as JSON.")]

Target = Annotated[list[str], _flag("--target -t", "COLUMN", "What to predict. Repeatable.")]
IgnoredTarget = Annotated[
    list[str] | None, _flag("--target -t", "COLUMN", "A target, which is left out. Repeatable.")
]
Interval = Annotated[
    float | None, _flag("--interval", "SHARE", "The share of new values to cover, such as 0.9.")
]

Method = Annotated[MethodName, _flag("--method", None, "Only exact, the default, is certified.")]
LearnMethod = Annotated[
    LearnMethodName,
    _flag("--method", None, "One exact fit, or many local ones. Default: auto, which chooses."),
]
TargetScale = Annotated[
    ScaleName, _flag("--target-scale", None, "Fit the target or its logarithm. Default: auto.")
]
ClassWeight = Annotated[
    str | None,
    _flag("--class-weight", "WEIGHTS", "balanced, or a weight for some labels, as in yes=5,no=1."),
]
Explain = Annotated[bool, _flag("--explain", None, "Add each column's contribution.")]
Probabilities = Annotated[bool, _flag("--probabilities", None, "Add each class's probability.")]
Kernel = Annotated[KernelName | None, _flag("--kernel", None, "Default: rbf.")]
Alpha = Annotated[float | None, _flag("--alpha", "X", "The ridge. Default: tuned.")]
Gamma = Annotated[
    float | None, _flag("--gamma", "X", "Multiplies the kernel's distance. Default: tuned.")
]
Nu = Annotated[float | None, _flag("--nu", "X", "For matern: 0.5, 1.5 (default) or 2.5.")]
Degree = Annotated[
    int | None, _flag("--degree", "N", "For polynomial (default 3) or hermite (2).", min=0)
]
TruncationDegree = Annotated[
    int | None, _flag("--degree", "N", "The truncation to judge. Default: the least that suits.")
]
Activation = Annotated[
    str | None, _flag("--activation", "NAME", "The network's: relu (default), tanh, gelu, ...")
]
Components = Annotated[
    int | None, _flag("--components", "N", "Centres or random features. Default: 1000.", min=1)
]
MaxIter = Annotated[
    int | None, _flag("--max-iter", "N", "The most iterations. Default: 1000.", min=1)
]
Checkpoint = Annotated[
    str | None, _flag("--checkpoint", "FILE", "Keep the final fit's progress, and resume from it.")
]

ROWS_AND_COLUMNS = {
    "drop": (list[str], "COLUMN", "Leave a column out. Repeatable."),
    "category": (list[str], "COLUMN", "Read numbers as categories. Repeatable."),
    "keep": (list[str], "COLUMN", "Use a column that looks like an identifier. Repeatable."),
    "case": (options.LetterCase, None, "Whether Aa and aa are different categories."),
    "max_rows": (int, "N", "Use a random sample of the rows."),
    "seed": (int, "N", "For all that is random. Default: 0."),
}
TRAIN = {
    "group": (str, "COLUMN", "Hold out whole groups, such as patients, for the score."),
    "time": (str, "COLUMN", "Hold out the latest rows, to score a forecast."),
    "weight": (str, "COLUMN", "How much each row counts."),
    **ROWS_AND_COLUMNS,
    "tol": (float, "X", "The distance allowed from exact, in standard deviations. Default: 0.001."),
}
COMPUTE = {
    "max_memory": (str, "SIZE", "Such as 2GB. Default: half of the machine's."),
    "jobs": (int, "N", "Threads. Default: one for each core."),
    "backend": (str, "NAME", "cpu (default), cuda, cuda:1, dask or dask+cuda."),
    "scheduler": (str, "ADDRESS", "Of a Dask cluster. Implies --backend dask."),
}
READ = {
    "decimal": (options.DecimalMark, None, "Settles 1,234."),
    "date_order": (options.DateOrder, None, "Settles 03/04/2025."),
    "na": (list[str], "TEXT", "Also means a missing value. Repeatable."),
    "sheet": (str, "NAME", "Which sheet of a workbook."),
    "delimiter": (str, "CHAR", "One character, or tab. A blank means any run of blanks."),
    "quotes": (Literal["csv", "plain"], None, "Whether quotes enclose cells, or are text."),
    "encoding": (str, "NAME", "Such as shift-jis."),
    "header_row": (int, "N", "The row of names; 0 for none."),
    "skip_footer": (int, "N", "Last rows that are not data; 0 keeps totals too."),
    "rename_duplicates": (bool, None, "Number the columns that share a name."),
}
_LEAST = {"max_rows": 1, "seed": 0}


def add(group: dict[str, Any]) -> Callable[[Any], Any]:
    """Put shared flags in place of a command's `**_`. Each has a type, a metavar and its help."""

    def decorate(command: Any) -> Any:
        *parameters, _ = signature(command).parameters.values()
        for name, (kind, value, text) in group.items():
            option = _flag(f"--{name.replace('_', '-')}", value, text, min=_LEAST.get(name))
            flag: Any = Annotated[kind | None, option]
            parameters += [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=flag)]
        command.__signature__ = signature(command).replace(parameters=parameters)
        return command

    return decorate
