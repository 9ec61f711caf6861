# headzoo train dbpedia_classes --train_file train.csv --validation_file val.csv --test_file test.csv --output_dir out
#
# The original system for DBpedia Classes (columns text, l1, l2, l3): a GRU decoder on frozen BERT vectors, with
# 801,650 trainable parameters on that data's 9 / 70 / 219 classes. Add `--head mlp` for its baseline.
task: hierarchy
model_name_or_path: google-bert/bert-base-uncased
freeze_encoder: true

head: decoder
embedding_size: 100
input_multipliers: [1]
classifier_multipliers: [1]
gru_multiplier: 1
gru_layers: 1

num_train_epochs: 14
head_learning_rate: 0.00102
weight_decay: 0.0

# Our choices, where the original's are not known. Its search ended at momentum 0, which is RMSprop's default.
optim: rmsprop
lr_scheduler_type: constant
teacher_forcing: 0.5
pooling: mean
