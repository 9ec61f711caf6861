# headzoo train ner --train_file train.conll --output_dir out
#
# The task's defaults. The encoder, batch sizes, epochs and learning rates are left out, so they follow the data.
task: ner
