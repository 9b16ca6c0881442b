#!/usr/bin/env bash
# Installs what is missing: `setup.sh run` for the workflow, `setup.sh test` for the tests as well.
set -euo pipefail
cd "$(dirname "$0")/.."

purpose=${1:-run}
read -r version <.python-version
# Each R package, after the part of its Debian name that says where it comes from.
R_TO_RUN=(bioc-limma cran-statmod bioc-ALL)
R_TO_TEST=(bioc-edgeR bioc-bladderbatch bioc-GEOquery bioc-tximport bioc-SummarizedExperiment cran-glmnet cran-pROC cran-gbm cran-kernlab cran-nnet)

stop() {
    printf '%s\n' "$@" >&2
    exit 1
}

has() { command -v "$1" >/dev/null; }

# A failure here is not the end: what is still missing afterwards is named, with its fix.
apt_install() {
    (($#)) && has apt-get || return 0
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    echo "Installing with apt: $*"
    "${apt[@]}" update || true
    "${apt[@]}" install --no-install-recommends "$@" >/dev/null && return
    local name # one package that this release lacks makes apt refuse them all
    for name in "$@"; do
        "${apt[@]}" install --no-install-recommends "$name" >/dev/null ||
            echo "apt did not install $name. As root, run: apt-get install $name" >&2
    done
}

fits() {
    "$1" -c 'import ensurepip, sys, sysconfig; sys.exit(sysconfig.get_python_version() != sys.argv[1])' \
        "$version" 2>/dev/null
}

find_python() {
    local name
    for name in ${PYTHON:-python$version python3}; do
        if fits "$name"; then
            echo "$name"
            return
        fi
    done
    return 1
}

missing_from_r() {
    if has Rscript; then
        Rscript --default-packages=NULL -e \
            'for (name in commandArgs(TRUE)) if (!nzchar(system.file(package = sub(".*-", "", name)))) cat(name, "")' "$@"
    else
        echo "$@"
    fi
}

install_system_packages() {
    local wanted=("${R_TO_RUN[@]}") packages=() name
    fits .venv/bin/python || find_python >/dev/null || packages+=("python$version-"{venv,dev})
    has cc || packages+=(gcc libc6-dev) # Snakemake needs immutables, which comes as C source
    has Rscript || packages+=(r-base-core)
    if [[ $purpose == test ]]; then
        wanted+=("${R_TO_TEST[@]}")
        has chromedriver || packages+=(chromium chromium-driver)
        [[ -n $(fc-list :lang=zh 2>/dev/null) ]] || packages+=(fonts-noto-cjk)
    fi
    for name in $(missing_from_r "${wanted[@]}" | tr '[:upper:]' '[:lower:]'); do
        packages+=("r-$name")
    done
    apt_install ${packages[@]+"${packages[@]}"}
}

install_python_packages() {
    local python extras=limma,networks,readers,slurm
    [[ $purpose == run ]] || extras+=,dev
    if [[ ! -x .venv/bin/pip ]] || ! fits .venv/bin/python; then
        python=$(find_python) || stop "foldwise needs Python $version, with its venv module." \
            "Install it, and run: make setup PYTHON=/path/to/python$version"
        "$python" -m venv --clear .venv
    fi
    echo "Installing into .venv/: foldwise[$extras], at the versions in envs/pins.txt"
    # In ABI mode rpy2 needs no compiler, and works with whichever R it finds when it starts.
    RPY2_CFFI_MODE=ABI .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
        --constraint envs/pins.txt --editable ".[$extras]"
    echo "Compiling, so that jobs start quickly"
    # Some packages ship templates that are not valid Python.
    .venv/bin/python -m compileall -qq -j 0 .venv/lib src/foldwise >/dev/null 2>&1 || true
    .venv/bin/python scripts/compile_models.py
}

check_openmp() {
    [[ $(uname) != Darwin ]] || .venv/bin/python -c 'import xgboost' 2>/dev/null ||
        stop "XGBoost needs OpenMP. Run this, then run make again: brew install libomp"
}

check_r() {
    local missing
    has Rscript || stop "R is missing. Table studies run without it; expression studies need it." \
        "Install R from https://cran.r-project.org, then run make again."
    missing=$(missing_from_r "${R_TO_RUN[@]}" | sed -E "s/[a-z]+-([^ ]+) /'\1', /g; s/, $//")
    [[ -z $missing ]] || stop "R lacks $missing. Run this in R, then run make again:" \
        "    install.packages('BiocManager'); BiocManager::install(c($missing))"
}

install_system_packages
install_python_packages
check_openmp
check_r
