# headzoo train yelp5 --train_file train.csv --test_file test.csv --output_dir out
#
# The original system for Yelp-5, on yelp_review_full's CSV files as they are published. It compared five losses, each
# on a tenth of the rows: add `--train_fraction 0.1`, and `--loss` for the others. This one had its lowest MSE.
task: rating
column_names: [rating, text]
backslash_escapes: true

model_name_or_path: google-bert/bert-base-multilingual-cased
pooling: cls
max_seq_length: 128
loss: masked_smooth_l1
per_device_train_batch_size: 32
num_train_epochs: 3

# Plain fine-tuning, as in the original. The rate is our choice.
learning_rate: 2.0e-5
head_learning_rate: 2.0e-5
freeze_embeddings: false
token_dropout: 0.0
hidden_dropout: 0.1
attention_dropout: 0.1
