# Python and R, for a machine where you are not root. pip then adds foldwise: see docs/running.md.
name: foldwise
channels:
  - conda-forge
  - bioconda
dependencies:
  - python=3.14
  - pip
  - c-compiler
  - r-base>=4.2,<4.7
  - r-statmod
  - bioconductor-limma
  - bioconductor-all
