# headzoo train ner --train_file train.conll --output_dir out
#
# The task's defaults. Batch sizes, epochs and learning rates are left out, so they follow the data and the encoder.
task: ner
model_name_or_path: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
