import os
from pathlib import Path

import pytest
from hypothesis import settings

# The test workers already use every core, and oversubscribed BLAS threads make small fits much slower.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
os.environ["FOLDWISE_HGNC_URL"] = "none"  # tests contact only their local mock servers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    directory = os.environ.get("FOLDWISE_TEST_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip("set FOLDWISE_TEST_DATA to the directory of real data to run this test")
    return Path(directory).resolve()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With FOLDWISE_NO_SKIPS set, report a skip as a failure: it indicates a missing dependency."""
    report = yield
    if report.skipped and os.environ.get("FOLDWISE_NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"No test may skip here. {report.longrepr[2]}"
    return report
