"""Loopback mock servers for GEO and Kaggle, and generated files for them to serve.

with GeoMirror() as mirror:
    mirror.add_file("GSE1_series_matrix.txt.gz", make_series_matrix(values, {"disease": labels}))
    read_source({"geo": "GSE1", "mirror": mirror.url})
"""

import gzip
import io
import json
import re
import threading
import time
import zipfile
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

CAPTCHA_PAGE = b"<!DOCTYPE html><html><title>Checking your browser - reCAPTCHA</title></html>"


def make_sample_ids(count):
    return [f"GSM{1001 + i}" for i in range(count)]


def make_series_matrix(
    values,
    characteristics,
    *,
    accession="GSE1",
    platform="GPL1",
    probes=None,
    titles=None,
    first_sample_index=0,
    series_metadata=(),
    organism="Homo sapiens",
):
    """Build a series matrix from `values`, shape (n_samples, n_probes). Zero probes means RNA-seq."""
    ids = make_sample_ids(first_sample_index + len(values))[first_sample_index:]
    probes = probes or [f"{i}_at" for i in range(values.shape[1])]
    fields = [
        ("title", titles or [f"array {i}" for i in range(len(ids))]),
        ("geo_accession", ids),
        *([] if probes else [("organism_ch1", [organism] * len(ids))]),
        *(
            ("characteristics_ch1", [f"{key}: {cell}" for cell in cells])
            for key, cells in characteristics.items()
        ),
        ("platform_id", [platform] * len(ids)),
        *([] if probes else [("library_strategy", ["RNA-Seq"] * len(ids))]),
    ]
    lines = [
        '!Series_title\t"Generated"',
        f'!Series_geo_accession\t"{accession}"',
        *(f'!Series_{name}\t"{value}"' for name, value in series_metadata),
        "",
        *("\t".join([f"!Sample_{name}", *(f'"{cell}"' for cell in cells)]) for name, cells in fields),
        "!series_matrix_table_begin",
        "\t".join(f'"{name}"' for name in ["ID_REF", *ids]),
        *(
            "\t".join([f'"{probe}"', *map(str, row.tolist())])
            for probe, row in zip(probes, values.T, strict=True)
        ),
        "!series_matrix_table_end\n",
    ]
    return "\n".join(lines).encode()


def make_family_soft(values, characteristics, *, accession="GSE1", platforms=None, probes=None):
    ids = make_sample_ids(len(values))
    platforms = platforms or ["GPL1"] * len(ids)
    probes = probes or [f"{i}_at" for i in range(values.shape[1])]
    lines = [f"^SERIES = {accession}", *(f"!Series_sample_id = {name}" for name in ids)]
    lines += [f"!Series_platform_id = {platform}" for platform in sorted(set(platforms))]
    for i, name in enumerate(ids):
        lines += [f"^SAMPLE = {name}", f"!Sample_title = array {i}"]
        lines += [
            f"!Sample_characteristics_ch1 = {key}: {cells[i]}" for key, cells in characteristics.items()
        ]
        lines += [f"!Sample_platform_id = {platforms[i]}", f"!Sample_data_row_count = {len(probes)}"]
        rows = [f"{probe}\t{value}" for probe, value in zip(probes, values[i], strict=True)]
        lines += ["!sample_table_begin", "ID_REF\tVALUE", *rows, "!sample_table_end"]
    return "\n".join([*lines, ""]).encode()


def make_platform_table(symbols, platform="GPL1"):
    rows = "".join(f"{probe}\t{symbol}\n" for probe, symbol in symbols.items())
    table = f"!platform_table_begin\nID\tGene Symbol\n{rows}!platform_table_end\n"
    return f"^PLATFORM = {platform}\n{table}".encode()


def get_geo_path(name):
    """Return the URL path at which GEO serves the file `name`. `GPL….txt` is a platform's full table."""
    if name == "Human.GRCh38.p13.annot.tsv.gz":
        return f"/download/?type=rnaseq_counts&format=file&file={name}"
    accession = re.match(r"G\w\w\d+", name)[0]
    directory = re.sub(r"\d{1,3}$", "nnn", accession) + "/" + accession
    if "NCBI" in name:
        return f"/download/?type=rnaseq_counts&acc={accession}&format=file&file={name}"
    if name.startswith("GPL") and name.endswith(".txt"):
        return f"/query/acc.cgi?targ=self&acc={accession}&form=text&view=full"
    category = {"GSE": "series", "GDS": "datasets", "GPL": "platforms"}[accession[:3]]
    subdirectory = re.search(r"(?<=series_)matrix|soft|annot|$", name)[0] or "suppl"
    return f"/{category}/{directory}/{subdirectory}/{quote(name)}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.owner.handle_request(self)

    do_POST = do_GET

    def log_message(self, *_):
        pass

    def send(self, status, body=b"", headers=(), *, length=None):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


class _LoopbackServer:
    def __init__(self, port=0):
        self.server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self.server.owner = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.requests = []
        self.closed = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.server.shutdown()
        self.server.server_close()


class GeoMirror(_LoopbackServer):
    """A mock GEO server. `requests` lists the path and the start offset of each request."""

    def __init__(self):
        super().__init__()
        self.files = {}
        self.failures = defaultdict(list)

    def add_file(self, name, content, failures=()):
        """Serve a file, gzipped if `name` ends in .gz, after one failed response per entry of `failures`.

        A failure is an HTTP status, "captcha", "truncated gzip", "double gzip", "disconnect" or "stall".
        """
        needs_compression = name.endswith(".gz") and content[:2] != b"\x1f\x8b"
        self.files[get_geo_path(name)] = gzip.compress(content, mtime=0) if needs_compression else content
        self.failures[get_geo_path(name)] = list(failures)

    def handle_request(self, request):
        path = request.path
        start = int(request.headers.get("Range", "bytes=0-")[6:-1])
        self.requests.append((path, start))
        if path.endswith("/") and (
            names := [name[len(path) :] for name in self.files if name.startswith(path)]
        ):
            links = "".join(f'<a href="{name}">{name}</a>\n' for name in names)
            return request.send(200, f"<html><title>Index of {path}</title>{links}</html>".encode())
        if path not in self.files:
            return request.send(404)
        content = self.files[path]
        failure = self.failures[path].pop(0) if self.failures[path] else None
        if isinstance(failure, int):
            return request.send(failure, headers={"Retry-After": 7} if failure == 429 else {})
        if failure in ("captcha", "truncated gzip"):
            return request.send(200, CAPTCHA_PAGE if failure == "captcha" else content[:-9])
        if failure == "double gzip":
            return request.send(200, gzip.compress(content), {"Content-Encoding": "gzip"})
        if start >= len(content):
            return request.send(416)
        remainder = content[start:]
        headers = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"} if start else {}
        request.send(
            206 if start else 200,
            remainder[: len(remainder) // 2] if failure else remainder,
            headers,
            length=len(remainder),
        )
        return self.closed.wait() if failure == "stall" else None


class KaggleStub(_LoopbackServer):
    """A mock Kaggle server for the real client, in processes that use `build_environment(directory)`."""

    PORT = 7777  # hard-coded in the client, so parallel tests wait for the port

    def __init__(self):
        for _ in range(600):
            try:
                super().__init__(self.PORT)
                break
            except OSError:
                time.sleep(0.1)
        else:
            raise OSError(f"port {self.PORT} stays in use")
        self.versions = defaultdict(list)
        self.storage = {}
        self.failure = None  # a status, or "stall"

    @staticmethod
    def build_environment(directory):
        """Return environment variables that direct the client to the stub and hide the user's credentials."""
        credentials = dict.fromkeys(["KAGGLE_USERNAME", "KAGGLE_KEY", "KAGGLE_API_TOKEN"], "")
        directories = dict.fromkeys(["HOME", "KAGGLE_CONFIG_DIR"], str(directory))
        return {
            "KAGGLE_API_ENVIRONMENT": "TEST",
            "no_proxy": "localhost,127.0.0.1",
            **credentials,
            **directories,
        }

    def add_version(self, handle, files):
        """Publish the next version of `owner/slug`, from file names and their bytes."""
        self.versions[handle].append(files)

    def handle_request(self, request):
        if request.path in self.storage:
            return request.send(200, self.storage[request.path], {"Content-Type": "application/octet-stream"})
        payload = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        self.requests.append(request.path)
        if self.failure:
            return self.closed.wait() if self.failure == "stall" else request.send(self.failure)
        versions = self.versions[f"{payload['ownerSlug']}/{payload['datasetSlug']}"]
        if versions and request.path.endswith("/GetDataset"):
            body = json.dumps({"currentVersionNumber": len(versions)}).encode()
            return request.send(200, body, {"Content-Type": "application/json"})
        files = dict(enumerate(versions, 1)).get(payload.get("datasetVersionNumber"), {})
        if request.path.endswith("/DownloadDataset") and payload["fileName"] in files:
            name = payload["fileName"]  # Kaggle redirects to its storage, where many files are zipped
            with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
                archive.writestr(name, files[name])
            self.storage[storage_path := f"/storage/{quote(name)}.zip"] = buffer.getvalue()
            return request.send(302, headers={"Location": self.url + storage_path})
        return request.send(404)
