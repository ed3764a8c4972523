import os
import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

import bayesmix as bm

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        quick = item.get_closest_marker("slow_but")
        if quick and not re.search(quick.args[0], item.callspec.id):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def ais():
    return bm.datasets.load("ais")[["BMI", "LBM", "Bfat"]]


@pytest.fixture(scope="session")
def sex():
    return bm.datasets.load("ais")["sex"]


@pytest.fixture(scope="session")
def faithful():
    return bm.datasets.load("faithful")


@pytest.fixture(scope="session")
def posterior(ais):
    return bm.Mixture("skew_t", 2).fit(ais, seed=1)


@pytest.fixture(scope="session")
def unshipped():
    """Reads a data set that may not ship, from the folder that BAYESMIX_DATA names."""

    def read(name):
        path = Path(os.environ.get("BAYESMIX_DATA", "")) / f"{name}.csv"
        if not path.exists():
            pytest.skip(f"set BAYESMIX_DATA to a folder that holds {name}.csv")
        return pd.read_csv(path)

    return read
