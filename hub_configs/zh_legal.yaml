# headzoo train zh_legal --train_file rows.jsonl --taxonomy_file causes.txt --output_dir out
#
# The original system for long Chinese legal texts: DeBERTa with its context pooler on overlapping windows, a BiLSTM,
# and their mean, matched with the labels' names alone. It gave no training settings, so those are the task's defaults.
task: retrieval
model_name_or_path: IDEA-CCNL/Erlangshen-DeBERTa-v2-320M-Chinese
max_seq_length: 256
window_overlap: 32
pooling: context
window_pooling: mean
top_down: true
offset_dropout: 1.0
lexicon: false
token_dropout: 0.0
window_budget: 8
