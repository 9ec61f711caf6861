# headzoo train conll2002_es --train_file esp.train --lemma_file lemmatization-es.txt --output_dir out
#
# The original system for CoNLL-2002 Spanish, with its own feature groups and its best settings. Its other learners
# are in benchmarks/ner_features.py.
task: ner_features
feature_groups: [word, lemma, pos, prefixes, suffixes, capitalised, all_capitals, first, index]
window: 3
learner: logistic
cost: 10
