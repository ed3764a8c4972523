"""The command line. Parsing loads nothing heavy, so ``--help`` is quick."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from bayesmix import __version__
from bayesmix._utils.arguments import MAX_COMPONENTS
from bayesmix.errors import BayesmixError

MISTAKE = 2
NOT_CONVERGED = 3
INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISTAKE, f"bayesmix: {message} (see {self.prog} --help)\n")


def _add_table_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "file",
        nargs="?",
        type=Path,
        help="a text, Parquet, workbook or FCS file (default: the AIS athletes' BMI, LBM and Bfat)",
    )
    add("--columns", nargs="+", metavar="NAME", help="the columns to fit (default: all measurements)")
    add("--weights", metavar="NAME", help="a column of frequencies or of sampling weights")
    add(
        "--sampling-weights",
        action=argparse.BooleanOptionalAction,
        help="which kind the weights are (default: whole numbers are frequencies)",
    )
    add("--classes", metavar="NAME", help="a column of known classes, empty where unknown")
    add("--noise", action="store_true", help="add a uniform background, whose rows get the label -1")
    add("--equal-weights", action="store_true", help="fix the weights at 1/K")
    add("--tied-shape", action="store_true", help="give all components the same shape parameters")
    add("--subcomponents", type=int, default=1, metavar="M", help="components for each cluster (default: 1)")
    add("--weight-formula", metavar="TERMS", help="what the weights depend on, such as 'age + (1|sample)'")
    add("--loc-formula", metavar="TERMS", help="what the locations depend on")
    add(
        "--responses",
        nargs="+",
        default=[],
        metavar="NAME",
        help="columns to regress on the other fitted ones",
    )
    add(
        "--tied-residual",
        action="store_true",
        help="give the responses one residual matrix in all components",
    )
    add(
        "--kinds",
        nargs="+",
        default=[],
        metavar="NAME=KIND",
        help="such as stage=ordinal, or one kind for all",
    )
    add("--transform", nargs="+", default=[], metavar="NAME=MAP", help="such as dose=log, or one map for all")
    add("--traits", type=int, default=0, metavar="D", help="latent traits of the binary and ordinal columns")
    add("--tied-traits", action="store_true", help="give all components the same slopes on the traits")
    add("--skews", type=int, metavar="Q", help="the columns of a fundamental family's skew")
    add("--sparse", action="store_true", help="shrink the differences between the centres")
    add("--relate", metavar="NAME", help="an outcome to estimate in each cluster, which is not fitted")
    add("--no-limits", action="store_true", help="do not treat pile-ups as censored")
    add("--plot", type=Path, metavar="FILE", help="draw the clusters here, as PNG, PDF or SVG")
    add("--save", type=Path, metavar="FIT.nc", help="save the fit here")
    _add_layout_arguments(command)


def _add_layout_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--header", type=int, metavar="LINE", help="the line of the column names, or 0 for none")
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, where the file leaves it open",
    )
    add(
        "--missing",
        nargs="+",
        action="extend",
        default=[],
        metavar="CODE",
        help="codes for a missing cell, such as -999",
    )
    add("--sheet", metavar="NAME", help="a workbook's sheet, where several hold tables")
    add("--compensate", action="store_true", help="apply an FCS file's spillover matrix")


def _add_run_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--method", default="nuts", help="nuts (the default), advi, map or em")
    add("--draws", type=int, help="draws for each chain, where a fit asks for more (default: as needed)")
    add("--seed", type=int, default=1, help="the random seed (default: 1)")
    add("--cores", type=int, help="how many cores to use (default: all)")
    add("--labels", type=Path, metavar="FILE", help="write the labels here, as CSV, TSV, Parquet or xlsx")


def _count(text: str) -> int | str:
    try:
        return text if text == "auto" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number or auto") from None


def _numbers(text: str) -> list[int]:
    try:
        ranges = [[int(end) for end in part.split("-")] for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number or a range such as 1-4") from None
    if max(map(max, ranges)) > MAX_COMPONENTS:
        raise argparse.ArgumentTypeError(f"{text!r} goes past {MAX_COMPONENTS} components")
    return [number for ends in ranges for number in range(ends[0], ends[-1] + 1)]


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayesmix", description="Bayesian clustering of skewed, heavy-tailed data.")
    parser.add_argument("--version", action="version", version=f"bayesmix {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    fit = commands.add_parser("fit", help="fit one mixture, and print its clusters")
    _add_table_arguments(fit)
    add = fit.add_argument
    add("--family", default="skew_t", help="the components' family (default: skew_t)")
    add(
        "-k",
        "--components",
        type=_count,
        default=2,
        metavar="K",
        help="how many components, or auto (default: 2)",
    )
    add("--covariance", default="VVV", help="a structure, such as EEE, FFHF or factor:UUU:2 (default: VVV)")

    select = commands.add_parser("select", help="choose the family and the number of components")
    _add_table_arguments(select)
    add = select.add_argument
    add(
        "--families",
        nargs="+",
        metavar="NAME",
        help="the families to try (default: normal t skew_normal skew_t)",
    )
    add("-k", "--components", nargs="+", type=_numbers, metavar="K", help="such as 2 3 or 1-4 (default: 1-9)")
    add(
        "--covariances",
        nargs="+",
        default=["VVV"],
        metavar="NAME",
        help="the structures to try, or groups such as eigen or factor:2 (default: VVV)",
    )
    add(
        "--criterion",
        default="evidence",
        help="evidence (the default), waic, loo, bic, sabic, icl, aic or caic",
    )
    for command in fit, select:
        _add_run_arguments(command)

    predict = commands.add_parser("predict", help="label a table's rows with a saved fit")
    predict.add_argument("fit", type=Path, help="a file from --save or fit.save()")
    predict.add_argument("file", type=Path, help="a table that has the fitted columns")
    predict.add_argument("--labels", type=Path, metavar="FILE", help="write here, and not to standard output")
    _add_layout_arguments(predict)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        from bayesmix.cli import commands

        return 0 if getattr(commands, options.command)(options) else NOT_CONVERGED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BayesmixError as error:
        message = str(error)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    print(f"bayesmix: {message}", file=sys.stderr)
    return MISTAKE
