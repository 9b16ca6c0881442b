# Snakemake applies this by itself, on top of any --profile. So it holds only what suits every machine.
keep-going: true # one study's fault leaves the others to finish
rerun-incomplete: true
scheduler: greedy # every job takes one core, so a solver would only add a delay
logger: foldwise # a line for each job, then the headlines
