"""Real data sets that ship with the package. Each frame's ``attrs["credit"]`` names its authors."""

from pathlib import Path

import pandas as pd

from bayesmix.errors import InputError

_GVHD = "Brinkman et al. (2007), Biol. Blood Marrow Transplant. 13, 691-700; from the R package mclust."
_HSCT = (
    "Collected and gated at the British Columbia Cancer Agency; Aghaeepour et al. and the FlowCAP "
    "Consortium (2013), Nature Methods 10, 228-238; from the R package ks."
)
CREDITS = {
    "ais": "Collected by R. Telford and R. Cunningham, Australian Institute of Sport; Cook & Weisberg "
    "(1994), An Introduction to Regression Graphics; from the R package sn.",
    "eustock_prices": "Provided to R by Erste Bank AG, Vienna; from R's datasets.",
    "faithful": "Azzalini & Bowman (1990), Appl. Statist. 39, 357-365; Härdle (1991); from R's datasets.",
    "galaxies": "Postman, Huchra & Geller (1986), Astron. J. 92, 1238-1247; Roeder (1990), JASA 85, "
    "617-624; from the R package MASS.",
    "gvhd_control": _GVHD,
    "gvhd_positive": _GVHD,
    "hsct_subject05": _HSCT,
    "hsct_subject06": _HSCT,
    "hsct_subject09": _HSCT,
    "hsct_subject12": _HSCT,
    "pbc": "The Mayo Clinic trial in primary biliary cholangitis; Dickson et al. (1989), Hepatology 10, 1-7; "
    "Therneau & Grambsch (2000), Modeling Survival Data; from the R package survival.",
    "wines": "Forina, Armanino, Castino & Ubigli (1986), Vitis 25, 189-201; from the R package sn.",
}


def names() -> list[str]:
    """List the data sets."""
    return list(CREDITS)


def path(name: str) -> Path:
    """Return the CSV file of a data set; `names` lists them."""
    if name not in CREDITS:
        raise InputError(f"There is no data set {name!r}. Choose from {', '.join(CREDITS)}.")
    return Path(__file__).with_name(f"{name}.csv")


def load(name: str) -> pd.DataFrame:
    """Load a data set by name, with its authors in ``attrs["credit"]``."""
    frame = pd.read_csv(path(name))
    frame.attrs["credit"] = CREDITS[name]
    return frame
