# headzoo train rating --train_file rows.csv --output_dir out
#
# The task's defaults. Batch sizes, epochs and learning rates are left out, so they follow the data and the encoder.
task: rating
model_name_or_path: sentence-transformers/all-MiniLM-L6-v2
