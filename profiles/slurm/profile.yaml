# Needs the extra `slurm`. Name your account and partition with
#   --default-resources slurm_account=NAME slurm_partition=NAME
executor: slurm
jobs: 100
cores: 2 # the most that a group of jobs asks for
local-cores: 2 # for downloads, because compute nodes often have no internet
retries: 2 # each with more memory and time
latency-wait: 60
slurm-status-command: squeue # sacct needs an accounting database
slurm-init-seconds-before-status-checks: 10
# A study's short stages wait in the queue once before its models, and once after them.
groups:
  read: prepare
  clean: prepare
  limma: prepare
  folds: prepare
  features: prepare
  resample: prepare
  blend: finish
  final_model: finish
  validate: finish
  predict: finish
  score: finish
  signature: finish
  audit: finish
  study_report: finish
