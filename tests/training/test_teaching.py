"""A small model learning from a trained one."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import ENCODER_TASKS, sample_frame
from transformers import AutoModel

import headzoo
from headzoo.models.heads.losses import imitation_loss
from headzoo.tasks import TASKS


def test_imitation_losses_equal_hand_values():
    logits, taught = torch.tensor([[0.75, 0.25]]), torch.tensor([[0.5, 0.5]])
    halves = -(math.log(0.75) + math.log(0.25)) / 2
    assert imitation_loss("softmax", logits.log(), taught.log(), torch.tensor([0])) == pytest.approx(halves)
    assert imitation_loss("sigmoid", logits.logit(), taught.logit(), torch.tensor([[0]])) == pytest.approx(2 * halves)
    words = [each.log().expand(1, 3, 2) for each in (logits, taught)]
    assert imitation_loss("softmax", *words, torch.tensor([[0, 1, -100]])) == pytest.approx(2 * halves)


@pytest.mark.parametrize("task", ENCODER_TASKS)
def test_a_student_comes_nearer_to_its_teacher_on_unlabelled_texts(task, folders, quick):
    teacher, file = AutoModel.from_pretrained(folders[task]), TASKS[task].sample_file("train")
    inputs = [value for value, _ in TASKS[task].reader.read_inputs([file], TASKS[task].reader.columns_class(), [])]

    def logits(model):
        predictor = model.predictor()
        rows = predictor.unpadded(inputs, predictor.backend.logits(predictor.tokenize(inputs)))
        return torch.tensor(np.concatenate([row.reshape(-1, row.shape[-1]) for row in rows]))

    def distance(**options):
        options |= {"freeze_encoder": task != "ner", "max_steps": 40, "head_learning_rate": 0.05, "save_strategy": "no"}
        student = headzoo.train(task, sample_frame(task, "test")[:9], overwrite_output_dir=True, **quick | options)
        assert student.label_names() == teacher.label_names()
        return imitation_loss(student.head.logit_kind, logits(student), logits(teacher), torch.zeros(1))

    assert distance(teacher=folders[task], unlabelled_file=file) < distance(teacher=folders[task])


def test_an_encoder_is_trained_to_be_the_teacher(quick, encoder, command):
    status, [scores], err = command("train", "rating", teacher=encoder, **quick | {"freeze_encoder": False})
    assert status == 0 and "Training the teacher" in err and scores["test"]["rows"] == 30
    assert not list(quick["output_dir"].glob("checkpoint*"))


def test_a_teacher_must_know_the_task_and_the_labels(folders, quick):
    rows = pd.DataFrame({"text": ["a", "b"], "label": ["Billing", "Other"]})
    for teacher, message in [("rating", "another task"), ("classify", "1 training rows have a label")]:
        with pytest.raises(headzoo.UserError, match=message):
            headzoo.train("classify", rows, teacher=folders[teacher], **quick)
