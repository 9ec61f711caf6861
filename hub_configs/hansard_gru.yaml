# headzoo train hansard_gru --train_file FOLDER_OF_XML --model_name_or_path VECTORS --output_dir out
#
# The original twin GRUs for speaker change in Hansard, 300 wide, on fixed word vectors. Any GloVe or word2vec file
# will do. Add `--pooling attention` for the variant with word attention.
task: pair
running_text: true
validation_fraction: 0.2

model_name_or_path: GoogleNews-vectors-negative300.bin.gz
pooling: last
per_device_train_batch_size: 256
num_train_epochs: 10
learning_rate: 5.0e-4
head_learning_rate: 5.0e-4
lr_scheduler_type: constant
majority_ratio: 0
