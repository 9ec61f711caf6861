# headzoo train hansard --train_file FOLDER_OF_XML --output_dir out
#
# The original system for speaker change in Hansard: BERT on adjacent sentences, with a fifth of the rows held out, here
# as whole days. Its runs had `--max_train_samples 100000`, with and without `--equalize_classes`.
task: pair
running_text: true
passages: false
validation_fraction: 0.2

model_name_or_path: google-bert/bert-base-uncased
pooling: cls
max_seq_length: 256
per_device_train_batch_size: 16
num_train_epochs: 4

# Plain fine-tuning, as in the original. The rate is our choice.
learning_rate: 2.0e-5
head_learning_rate: 2.0e-5
freeze_embeddings: false
majority_ratio: 0
hidden_dropout: 0.1
attention_dropout: 0.1
