# headzoo train ner_features --train_file train.conll --output_dir out
#
# Named entities without a transformer. It leaves out parts of speech, which raw text does not have.
task: ner_features
learner: logistic
