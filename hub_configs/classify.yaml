# headzoo train classify --train_file rows.csv --output_dir out
#
# The task's defaults. The encoder, batch sizes, epochs and learning rates are left out, so they follow the data.
task: classify
