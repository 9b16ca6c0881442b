import gzip
import hashlib
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from geo_mirror import (
    GeoMirror,
    KaggleStub,
    get_geo_path,
    make_family_soft,
    make_platform_table,
    make_sample_ids,
    make_series_matrix,
)

from foldwise.core.errors import FoldwiseError
from foldwise.sources.downloads import geo, http, kaggle
from foldwise.sources.downloads.fetch import fetch_source
from foldwise.sources.read import read_source

VALUES = np.random.default_rng(0).uniform(1, 900, (4, 50)).round(2)
DISEASE = {"disease": ["a", "a", "b", "b"]}
MATRIX_NAME = "GSE1_series_matrix.txt.gz"
GSE1 = {"geo": "GSE1"}


@pytest.fixture
def sleep_durations(monkeypatch):
    durations = []
    monkeypatch.setattr(http, "sleep", durations.append)
    return durations


@pytest.fixture
def mirror(monkeypatch, sleep_durations):
    with GeoMirror() as server:
        monkeypatch.setenv("FOLDWISE_GEO_MIRROR", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        server.add_file(MATRIX_NAME, make_series_matrix(VALUES, DISEASE))
        server.add_file("GPL1.annot.gz", make_platform_table({"0_at": "TP53"}))
        yield server


def test_series_is_downloaded_once_with_symbols_and_provenance(mirror, tmp_path):
    cohort = read_source(GSE1, resources=tmp_path)
    np.testing.assert_array_equal(cohort.values, VALUES)
    assert cohort.symbols == {"0_at": "TP53"}
    path = "/series/GSEnnn/GSE1/matrix/GSE1_series_matrix.txt.gz"
    assert cohort.origin["addresses"][0] == mirror.url + path
    assert cohort.origin["checksums"][MATRIX_NAME] == hashlib.sha256(mirror.files[path]).hexdigest()
    assert fetch_source(GSE1, tmp_path) == json.loads(json.dumps(fetch_source(GSE1, tmp_path)))
    assert len(mirror.requests) == 2


@pytest.mark.parametrize("failure", ["captcha", "truncated gzip", "disconnect", "stall", 403, 404, 429, 503])
class TestDownloadFailures:
    @pytest.fixture(autouse=True)
    def short_timeout(self, monkeypatch, failure):
        if failure == "stall":
            monkeypatch.setattr(http, "TIMEOUT", 0.4)

    def test_transient_failure_is_retried(self, mirror, tmp_path, failure, sleep_durations):
        mirror.add_file(MATRIX_NAME, make_series_matrix(VALUES, DISEASE), [failure, failure])
        np.testing.assert_array_equal(read_source(GSE1, resources=tmp_path).values, VALUES)
        assert sleep_durations[:2] == ([7, 7] if failure == 429 else [1, 2])
        assert (mirror.requests[2][1] > mirror.requests[1][1] > 0) == (failure in ("disconnect", "stall"))

    def test_persistent_failure_raises_and_caches_nothing(self, mirror, tmp_path, failure):
        mirror.add_file(MATRIX_NAME, make_series_matrix(VALUES, DISEASE), [failure] * 20)
        messages = {
            "captcha": "CAPTCHA",
            "truncated gzip": "cut off",
            "disconnect": "interrupted",
            "stall": "sent nothing",
        }
        with pytest.raises(
            FoldwiseError, match=(messages | {404: "no files"}).get(failure, f"answered {failure}")
        ):
            fetch_source(GSE1, tmp_path)
        assert not (tmp_path / "geo" / MATRIX_NAME).exists()
        assert len(mirror.requests) <= 7
        mirror.failures.clear()
        np.testing.assert_array_equal(read_source(GSE1, resources=tmp_path).values, VALUES)


def test_valid_gzip_of_truncated_table_is_not_cached(mirror, tmp_path):
    mirror.add_file(MATRIX_NAME, make_series_matrix(VALUES, DISEASE)[:-100])
    with pytest.raises(FoldwiseError, match="cut off before the end of its table"):
        fetch_source(GSE1, tmp_path)
    assert not (tmp_path / "geo" / MATRIX_NAME).exists()


def test_partial_download_of_older_version_is_discarded(mirror, tmp_path):
    (tmp_path / "geo").mkdir()
    (tmp_path / "geo" / f"{MATRIX_NAME}.part").write_bytes(
        gzip.compress(make_series_matrix(VALUES + 1, DISEASE))[:400]
    )
    np.testing.assert_array_equal(read_source(GSE1, resources=tmp_path).values, VALUES)


def test_corrupted_cached_file_is_downloaded_again(mirror, tmp_path):
    record = fetch_source(GSE1, tmp_path)
    (tmp_path / "geo" / MATRIX_NAME).write_bytes(mirror.files[get_geo_path(MATRIX_NAME)][:300])
    assert fetch_source(GSE1, tmp_path) == record


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"geo": "GSE99999"}, "GEO has no files for GSE99999"),
        ({"geo": "GSM1"}, "not a GEO series"),
        ({"geo": "GSE1", "platform": "../x"}, "not a GEO platform"),
        ({"geo": "GSE1", "platform": "GPL2"}, "'GPL1', not on GPL2"),
        ({"geo": "GSE1", "mirror": "somewhere"}, "must start with"),
    ],
)
def test_invalid_geo_source_raises(mirror, tmp_path, data, message):
    with pytest.raises(FoldwiseError, match=message):
        fetch_source(data, tmp_path)


def test_several_platforms_are_listed_and_one_can_be_chosen(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(geo, "MAX_EMPTY_MATRIX_BYTES", 500)
    for platform, values in (("GPL1", VALUES), ("GPL2", VALUES + 1)):
        mirror.add_file(
            f"GSE20257-{platform}_series_matrix.txt.gz",
            make_series_matrix(values, DISEASE, platform=platform),
        )
    with pytest.raises(FoldwiseError, match="'GPL1', 'GPL2'"):
        fetch_source({"geo": "GSE20257"}, tmp_path)
    assert not list(tmp_path.rglob("GSE*"))
    cohort = read_source({"geo": "gse20257", "platform": "GPL2"}, resources=tmp_path)
    np.testing.assert_array_equal(cohort.values, VALUES + 1)


def test_family_file_is_used_without_series_matrix(mirror, tmp_path):
    mirror.add_file(
        "GSE2_family.soft.gz", make_family_soft(VALUES[:, :5], DISEASE, platforms=["GPL1", "GPL2"] * 2)
    )
    with pytest.raises(FoldwiseError, match="'GPL1', 'GPL2'"):
        fetch_source({"geo": "GSE2"}, tmp_path)
    cohort = read_source({"geo": "GSE2", "platform": "GPL2"}, resources=tmp_path)
    np.testing.assert_array_equal(cohort.values, VALUES[1::2, :5])


def test_real_dataset_and_platform_are_downloaded(mirror, tmp_path, real_data):
    mirror.add_file("GPL96.txt", gzip.decompress((real_data / "geo/GPL96.txt.gz").read_bytes()))
    for name in ("GDS507.soft.gz", "GSE55235_series_matrix.txt.gz"):
        mirror.add_file(name, (real_data / "geo" / name).read_bytes())
    assert read_source({"geo": "GDS507"}, resources=tmp_path).origin["platform"] == "GPL97"
    assert read_source({"geo": "GSE55235"}, resources=tmp_path).symbols["1007_s_at"] == "DDR1"


def test_full_platform_table_is_fallback_for_annotation(mirror, tmp_path):
    del mirror.files[get_geo_path("GPL1.annot.gz")]
    mirror.add_file("GPL1.txt", make_platform_table({"1_at": "A /// B"}), ["disconnect"])
    assert read_source(GSE1, resources=tmp_path).symbols == {"1_at": "A///B"}
    mirror.requests.clear()
    assert "annotation" in fetch_source(GSE1, tmp_path)["files"]
    assert not mirror.requests


def test_missing_annotation_is_noted_and_not_requested_again(mirror, tmp_path):
    del mirror.files[get_geo_path("GPL1.annot.gz")]
    record = fetch_source(GSE1, tmp_path)
    mirror.requests.clear()
    assert "no gene symbols" in read_source(GSE1, resources=tmp_path).notes[-1]
    assert fetch_source(GSE1, tmp_path) == record
    assert not mirror.requests


def test_transient_annotation_failure_is_not_cached(mirror, tmp_path):
    mirror.add_file("GPL1.annot.gz", make_platform_table({"0_at": "TP53"}), ["captcha"] * http.MAX_ATTEMPTS)
    assert "did not come" in fetch_source(GSE1, tmp_path)["notes"][0]
    assert not list(tmp_path.rglob("*.failed"))
    assert read_source(GSE1, resources=tmp_path).symbols == {"0_at": "TP53"}


def test_gzip_content_encoding_of_gzip_file_is_read(mirror, tmp_path):
    mirror.add_file(MATRIX_NAME, make_series_matrix(VALUES, DISEASE), ["double gzip"] * http.MAX_ATTEMPTS)
    np.testing.assert_array_equal(read_source(GSE1, resources=tmp_path).values, VALUES)


def test_missing_certificate_bundle_raises(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "absent.pem"))
    with pytest.raises(FoldwiseError, match=r"REQUESTS_CA_BUNDLE names .*absent"):
        fetch_source(GSE1 | {"mirror": mirror.url.replace("http", "https")}, tmp_path)


class TestSupplementaryFiles:
    COUNTS = np.random.default_rng(0).poisson(np.geomspace(0.3, 900, 60), (4, 60))

    def serve_series(self, mirror, names, headings=None, organism="Mus musculus", platforms=("GPL1",)):
        directory_url = "ftp://ftp.ncbi.nlm.nih.gov/geo/series/GSEnnn/GSE1/suppl"
        metadata = [("supplementary_file", f"{directory_url}/{name}") for name in names]
        metadata += [("platform_id", platform) for platform in platforms]
        del mirror.files[get_geo_path(MATRIX_NAME)]
        samples_per_platform = 4 // len(platforms)
        for start, platform in zip(range(0, 4, samples_per_platform), platforms, strict=True):
            text = make_series_matrix(
                np.empty((samples_per_platform, 0)),
                {"disease": DISEASE["disease"][start : start + samples_per_platform]},
                titles=[f"liver {index}" for index in range(start, start + samples_per_platform)],
                platform=platform,
                first_sample_index=start,
                series_metadata=metadata,
                organism=organism,
            )
            mirror.add_file(
                MATRIX_NAME if samples_per_platform == 4 else f"GSE1-{platform}_series_matrix.txt.gz", text
            )
        for shift, name in enumerate(names):
            table = pd.DataFrame(self.COUNTS + shift, headings or make_sample_ids(4)).add_prefix("Gene").T
            mirror.add_file(name, table.iloc[:, ::-1].to_csv().encode())

    @pytest.mark.parametrize("headings", [None, [f"liver.{index}" for index in range(4)]])
    @pytest.mark.parametrize("organism", ["Mus musculus", "Homo sapiens"])
    def test_single_table_is_matched_by_accession_or_title(self, mirror, tmp_path, headings, organism):
        self.serve_series(
            mirror, ["GSE1_counts.csv.gz", "GSE1_peaks.bed.gz", "GSE1_RAW.tar"], headings, organism
        )
        cohort = read_source(GSE1, resources=tmp_path)
        np.testing.assert_array_equal(cohort.values[::-1], self.COUNTS)
        assert cohort.samples["disease"].to_dict() == dict(zip(make_sample_ids(4), "aabb", strict=True))
        assert (cohort.kind, cohort.origin["source"]) == ("counts", "GEO GSE1, with GSE1_counts.csv.gz")
        assert any("NCBI" in path for path, _ in mirror.requests) == (organism == "Homo sapiens")
        mirror.requests.clear()
        fetch_source(GSE1, tmp_path)
        assert not mirror.requests

    def test_real_series_matches_its_count_matrix(self, mirror, tmp_path, real_data):
        for name in ("GSE185557_family.soft", "GSE185557_count_matrix.csv"):
            mirror.add_file(f"{name}.gz", (real_data / "lab" / name).read_bytes())
        cohort = read_source({"geo": "GSE185557"}, resources=tmp_path)
        table = pd.read_csv(real_data / "lab" / "GSE185557_count_matrix.csv", index_col=0)
        np.testing.assert_allclose(cohort.values, table[cohort.samples["title"]].T)
        assert cohort.samples.index.str.startswith("GSM").sum() == 38

    def test_several_tables_are_listed_and_one_can_be_chosen(self, mirror, tmp_path):
        self.serve_series(mirror, ["GSE1_counts.csv.gz", "GSE1_tpm table.csv.gz"])
        with pytest.raises(FoldwiseError, match=r"(?s)GSE1_counts.*GSE1_tpm.*`supplementary: "):
            fetch_source(GSE1, tmp_path)
        cohort = read_source(GSE1 | {"supplementary": "TPM"}, resources=tmp_path)
        np.testing.assert_array_equal(cohort.values[::-1], self.COUNTS + 1)

    def test_transient_ncbi_counts_failure_does_not_fall_back_to_supplement(self, mirror, tmp_path):
        self.serve_series(mirror, ["GSE1_counts.csv.gz"], organism="Homo sapiens")
        mirror.add_file("GSE1_raw_counts_GRCh38.p13_NCBI.tsv.gz", b"GeneID\t", [503] * http.MAX_ATTEMPTS)
        with pytest.raises(FoldwiseError, match=r"Try again later, or .* `supplementary: GSE1_counts"):
            fetch_source(GSE1, tmp_path)

    def test_two_sequencers_are_kept_as_batches(self, mirror, tmp_path):
        self.serve_series(mirror, ["GSE1_counts.csv.gz"], platforms=("GPL1", "GPL2"))
        single_platform = read_source(GSE1 | {"platform": "GPL2"}, resources=tmp_path)
        assert (sorted(single_platform.samples.index), single_platform.batch) == (
            make_sample_ids(4)[2:],
            None,
        )
        merged = read_source(GSE1, resources=tmp_path)
        assert merged.samples[merged.batch].tolist() == ["GPL2", "GPL2", "GPL1", "GPL1"]
        mirror.requests.clear()
        fetch_source(GSE1, tmp_path)
        assert not mirror.requests


def test_empty_series_matrix_falls_back_to_ncbi_counts(mirror, tmp_path):
    mirror.add_file(MATRIX_NAME, make_series_matrix(VALUES[:, :0], DISEASE))
    with pytest.raises(FoldwiseError, match=r"(?s)empty table.*supplementary"):
        fetch_source(GSE1, tmp_path)
    counts = "\t".join(["GeneID", *make_sample_ids(3)]) + "\n7157\t1\t2\t3\n60\t4\t5\t6\n"
    mirror.add_file("GSE1_raw_counts_GRCh38.p13_NCBI.tsv.gz", counts.encode())
    mirror.add_file("Human.GRCh38.p13.annot.tsv.gz", b"GeneID\tSymbol\n7157\tTP53\n")
    cohort = read_source(GSE1, resources=tmp_path)
    assert (cohort.kind, cohort.symbols) == ("counts", {"7157": "TP53"})
    assert cohort.values.tolist() == [[1, 4], [2, 5], [3, 6]]
    assert list(cohort.samples["disease"]) == ["a", "a", "b"]
    assert "GSM1004" in " ".join(cohort.notes)


@pytest.mark.parametrize("name", [f"geo/{MATRIX_NAME}", MATRIX_NAME.removesuffix(".gz")])
def test_user_supplied_file_needs_no_request_and_is_never_replaced(mirror, tmp_path, name):
    (tmp_path / "geo").mkdir()
    (tmp_path / name).write_bytes(make_series_matrix(VALUES + 1, DISEASE))
    np.testing.assert_array_equal(read_source(GSE1, resources=tmp_path).values, VALUES + 1)
    (tmp_path / name).write_bytes(b"<html>")
    with pytest.raises(FoldwiseError, match="web page"):
        fetch_source(GSE1, tmp_path)
    assert (tmp_path / name).read_bytes() == b"<html>"
    assert not mirror.requests


def test_concurrent_jobs_download_each_file_once(mirror, tmp_path):
    mirror.add_file("GPL1.annot.gz", make_platform_table({"0_at": "TP53"}), [503])  # delays the first job
    code = "import sys; from foldwise.sources.downloads.fetch import fetch_source\n"
    code += "print(fetch_source({'geo': 'GSE1'}, sys.argv[1]))"
    jobs = [
        subprocess.Popen([sys.executable, "-c", code, tmp_path], stdout=subprocess.PIPE) for _ in range(2)
    ]
    start, second = (job.communicate()[0] for job in jobs)
    assert start == second
    assert b"GPL1.annot.gz" in start
    assert len(mirror.requests) == 3


class TestKaggle:
    @pytest.fixture
    def stub(self, monkeypatch, tmp_path):
        with KaggleStub() as server:
            for name, value in server.build_environment(tmp_path).items():
                monkeypatch.setenv(name, value)
            for age in (b"30", b"40"):
                server.add_version(
                    "owner/slug", dict.fromkeys(["train.csv", "heart disease.csv"], b"id,age\na,%s\n" % age)
                )
            yield server

    @pytest.mark.parametrize(("handle", "version", "age"), [("", 2, "40"), ("/versions/1", 1, "30")])
    def test_version_is_recorded_and_file_is_cached(self, stub, tmp_path, handle, version, age):
        data = {"kaggle": f"owner/slug{handle}", "file": "train.csv"}
        record = fetch_source(data, tmp_path)
        stub.requests.clear()
        cohort = read_source(data, resources=tmp_path)
        assert (cohort.origin["version"], cohort.samples.loc["a", "age"]) == (version, age)
        assert fetch_source(data, tmp_path) == record
        assert not stub.requests

    def test_file_with_space_in_name_is_unzipped(self, stub, tmp_path):
        file = fetch_source({"kaggle": "owner/slug", "file": "heart disease.csv"}, tmp_path)["files"]["path"]
        assert (tmp_path / file["path"]).read_bytes() == b"id,age\na,40\n"
        assert "kaggle.com" not in file["address"]

    @pytest.mark.parametrize(
        ("failure", "message"), [(None, "no such"), (403, "credentials"), ("stall", "nothing")]
    )
    def test_client_errors_have_readable_messages(self, stub, tmp_path, monkeypatch, failure, message):
        stub.failure = failure
        if failure == "stall":
            monkeypatch.setattr(kaggle, "TIMEOUT", 2)
        with pytest.raises(FoldwiseError, match=message):
            fetch_source({"kaggle": "owner/slug", "file": "other.csv"}, tmp_path)
        assert not list(tmp_path.rglob("other.csv"))

    @pytest.mark.parametrize(("handle", "file"), [("slug", "a.csv"), ("a/b", None), ("a/b", "../a.csv")])
    def test_invalid_handle_or_file_makes_no_request(self, stub, tmp_path, handle, file):
        with pytest.raises(FoldwiseError, match=r"owner/slug|`file`"):
            fetch_source({"kaggle": handle, "file": file}, tmp_path)
        assert not stub.requests
